//! The files and notations that slotwise reads and writes, to and from the core's types.
//!
//! Everything here treats its input as untrusted: a mistake gives an [`Error`] that names the
//! place, the cause and the fix.

pub mod admission;
mod capture;
pub mod cluster;
pub mod config;
pub mod directory;
mod document;
pub mod elastic;
pub mod engine;
mod expansion;
pub mod flux;
pub mod gang;
pub mod job;
pub mod job_file;
mod job_list;
pub mod opencue;
pub mod outage;
pub mod plan;
pub mod policy;
pub mod quota;
mod rewrite;
pub mod scenario;
pub mod schema;
pub mod shrink;
pub mod spec;
pub mod steps;
pub mod syntax;
pub mod tasks;
pub mod text;
pub mod trace;
pub mod types;
pub mod usage;
pub mod workload;

pub use document::{Error, from_json, read_plain};

//! The files and notations that slotwise reads and writes, to and from the core's types.
//!
//! Everything here treats its input as untrusted: a mistake gives an [`Error`] that names the
//! place, the cause and the fix.

pub mod accounts;
pub mod admission;
pub mod amendment;
pub mod audit;
pub mod cluster;
pub mod config;
mod defaults;
mod document;
pub mod elastic;
pub mod engine;
mod evicted;
mod expansion;
pub mod facts;
pub mod flux;
pub mod given;
pub mod inheritance;
pub mod job;
pub mod job_file;
mod limits;
pub mod measured;
pub mod on_end;
pub mod opencue;
pub mod outage;
pub mod plan;
pub mod policy;
pub mod quota;
pub mod run_settings;
pub mod scenario;
pub mod schema;
pub mod script;
pub mod shrink;
mod skip;
pub mod spec;
pub mod streams;
pub mod syntax;
pub mod tasks;
pub mod text;
pub mod trace;
pub mod types;
pub mod usage;
pub mod workload;

pub use document::{
    Error, ParseError, Position, from_json, read_long_plain, read_plain, to_toml, toml_key,
};
pub use expansion::TooLarge;
pub use scenario::{directory, steps};
pub use tasks::gang;

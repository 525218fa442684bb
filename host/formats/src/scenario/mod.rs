//! Scenarios: one moment of a cluster, with the plan that should come out.

mod amended;
mod capture;
mod capture_elastic;
mod capture_jobs;
pub mod directory;
mod error;
mod events;
mod file;
mod job_entry;
mod job_list;
mod jobspecs;
mod rewrite;
mod slurm_entry;
pub mod steps;
mod user_entry;

pub use amended::Amended;
pub use capture::Capture;
pub use error::{JobEntryError, ScenarioError};
pub use file::Scenario;
pub use job_entry::{JobEntry, PartOf};
pub use slurm_entry::SlurmEntry;
pub use user_entry::UserEntry;

pub use crate::evicted::EvictedEntry;

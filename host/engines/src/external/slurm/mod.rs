//! Slurm, through its command line.

mod accounting;
mod adopted;
mod backoff;
mod commands;
mod comments;
mod error;
mod gate_check;
mod gres;
mod limit;
mod listing;
mod mirror;
mod own;
mod place;
mod progress;
mod reasons;
mod receipt;
mod requests;
mod scripts;
mod sight;
mod snapshot;
mod steps;

pub(super) use mirror::drive as mirror;
pub(super) use place::drive;
pub use requests::{UnevenRequest, fit_request};

//! Slurm, through its command line.

mod accounting;
mod adopted;
mod amend;
mod backoff;
mod commands;
mod comments;
mod confine;
mod destination;
mod error;
mod gate_check;
mod gres;
mod hosts;
mod limit;
mod listing;
mod mirror;
mod obstacle;
mod own;
mod partition;
mod place;
mod progress;
mod reasons;
mod receipt;
mod requests;
mod reservation;
mod rules;
mod scripts;
mod share;
mod sight;
mod snapshot;
mod steps;
mod ways;

pub(super) use mirror::drive as mirror;
pub use confine::confine_request;
pub(super) use place::drive;
pub use requests::{UnevenRequest, fit_request};

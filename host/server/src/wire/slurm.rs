//! Slurm's own order beside the policies', and how far mode `order` has made them one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What Slurm's own scheduler says of a waiting job.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct SlurmStanding {
    /// The job's id in Slurm.
    pub id: String,
    /// Its place in Slurm's order of the mirrored jobs, from 1. A held job has none.
    pub rank: Option<usize>,
    /// How many jobs have a rank.
    pub ranked: usize,
    pub priority: u32,
    /// As `squeue` words it.
    pub reason: String,
    /// Null until Slurm's backfill scheduler has planned the job.
    pub expected_start: Option<i64>,
}

/// How the starts under some policies differ from those that Slurm expects.
#[derive(Clone, Debug, Default, Deserialize, Serialize, ToSchema)]
pub struct SlurmComparison {
    pub earlier: u64,
    pub later: u64,
    /// Within a minute, which is as finely as Slurm plans.
    pub same: u64,
    /// Jobs that could start, and for which one side has no start.
    pub unknown: u64,
    /// The mean change of start among the others, in seconds; below 0 is earlier than Slurm expects.
    pub mean_shift: f64,
}

/// How far Slurm's priorities follow the `order` policies.
#[derive(Clone, Debug, Default, Deserialize, Serialize, ToSchema)]
pub struct OrderStatus {
    /// What is set: `SiteFactor` or `Priority`.
    pub field: Option<String>,
    /// How many of Slurm's jobs could start. The tasks of an array that share a record count as one.
    pub waiting: usize,
    /// How many of them have the priority that their rank calls for.
    pub ordered: usize,
    /// How many updates the daemon has sent since it started.
    pub updates: u64,
    /// Where Slurm's order is not the policies', and why.
    pub exceptions: Vec<String>,
    /// Whether an admin has stopped the updates, until the daemon's next start.
    pub stopped: bool,
}

//! What Slurm's own scheduler said of a waiting job, when a scenario was captured.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::syntax::Instant;

/// An entry of `slurm`. `plan` shows it, and no policy sees it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SlurmEntry {
    /// The job's id in the scenario.
    pub job: u64,
    /// Its id in Slurm.
    pub id: String,
    /// Its place in Slurm's order, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
    /// Its priority in Slurm.
    pub priority: u32,
    /// Why it waited, as `squeue` words it.
    pub reason: String,
    /// When Slurm expected to start it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<Instant>,
}

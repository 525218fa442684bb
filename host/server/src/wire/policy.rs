//! Active policies, swaps and comparisons.

use serde::{Deserialize, Serialize};
use slotwise_formats::audit::Audit;
use slotwise_formats::config::Config;
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::policy::{Limits, PolicyConfig, PolicyTable, Queues};
use utoipa::{IntoParams, ToSchema};

use super::{OrderStatus, SlurmComparison, SlurmStanding};

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct PolicyStatus {
    /// Goes up by one with every swap, a rollback included.
    pub generation: u64,
    /// On Slurm: `watch`, `order` or `place`.
    pub mode: Option<String>,
    /// Why the last swap was refused, if it was.
    pub last_error: Option<String>,
    /// What is unlikely to be meant in the quotas or in a policy's keys, what keeps GPUs from being
    /// handed out, what a rollback has not undone, and what is missing from the mirror of Slurm's jobs.
    pub warnings: Vec<String>,
    /// What is wrong with the daemon just now, as in `/health`.
    #[serde(default)]
    pub troubles: std::collections::BTreeMap<String, String>,
    pub active: Vec<ActivePolicy>,
    /// The paused queues, each with the cause.
    pub paused: std::collections::BTreeMap<String, String>,
    pub last_fault: Option<LastFault>,
    /// How the shadow policies would differ, if there are any.
    pub shadow: Option<Comparison>,
    /// In what they differ from the active ones, such as `order fifo -> sjf`.
    #[serde(default)]
    pub shadow_changes: Option<Vec<String>>,
    /// In mode `order`, once the policies have ranked Slurm's jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<OrderStatus>,
    /// The active policies as `policy`, `queues` and `limits`, which is what `try` takes.
    #[schema(value_type = Object)]
    #[serde(rename = "lineup")]
    pub policy_config: PolicyConfig,
}

/// Its figures count from the last swap.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct ActivePolicy {
    pub queue: String,
    pub hook: String,
    /// What the plugin calls itself.
    pub name: String,
    /// The SHA-256 of its file.
    pub digest: String,
    /// Its bundled name, or its path.
    pub source: String,
    #[schema(value_type = Object)]
    pub settings: serde_json::Map<String, serde_json::Value>,
    /// Its share in a blend, if one is given.
    #[serde(default)]
    pub weight: Option<f64>,
    /// What its queue does when it fails: `fallback` or `pause`.
    #[serde(default)]
    pub on_failure: String,
    pub calls: u64,
    pub faults: u64,
    pub seconds: f64,
    pub memory_bytes: u64,
    /// When it is tried again, if it has failed too often in a row in this queue.
    pub set_aside_until: Option<i64>,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct LastFault {
    pub at: i64,
    /// The generation whose policy failed.
    #[serde(default)]
    pub generation: u64,
    /// When its cause went away, if it has.
    pub ended: Option<i64>,
    #[schema(value_type = super::stand_ins::FaultEntry)]
    pub fault: FaultEntry,
    /// The scenario that reproduces it, once that has been written.
    pub capture: Option<String>,
}

/// An entry of the audit trail.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Swap {
    pub at: i64,
    /// `start`, `edit`, `signal`, `reload`, `rollback`, or `notes` when some were cleared.
    pub trigger: String,
    /// Who asked, for the last three.
    pub user: Option<String>,
    /// The generation that was active afterwards.
    pub generation: u64,
    /// Why it was refused, if it was.
    pub error: Option<String>,
    /// What it changed.
    pub changes: Vec<String>,
}

#[derive(Debug, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    /// The generation whose policies come back; by default those that the current ones replaced.
    pub to: Option<u64>,
}

/// How the starts of the waiting jobs differ under other policies, when the queue is played forward
/// by walltimes.
#[derive(Clone, Debug, Default, Deserialize, Serialize, ToSchema)]
pub struct Comparison {
    pub at: i64,
    pub earlier: u64,
    pub later: u64,
    pub same: u64,
    /// Jobs that cannot be compared, since their starts lie beyond `horizon`.
    #[serde(default)]
    pub beyond: u64,
    /// How far the queue was played, unless that was to its end.
    pub horizon: Option<i64>,
    /// Jobs that only the other policies ever start.
    pub newly_planned: u64,
    /// Jobs that only the active policies ever start.
    pub no_longer_planned: u64,
    /// The mean change of start among the jobs that have one under both, in seconds; below 0 is earlier.
    pub mean_shift: f64,
    /// Where Slurm decides: the other policies' starts against those that it expects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm: Option<SlurmComparison>,
    /// The jobs that move furthest, and then those that only Slurm expects at another time: 1,000 at most.
    pub moves: Vec<Move>,
    /// How many such jobs there are.
    #[serde(default)]
    pub moved: usize,
    /// The other policies' faults.
    #[schema(value_type = Vec<super::stand_ins::FaultEntry>)]
    pub faults: Vec<FaultEntry>,
    /// What the other `admit` policies would do to past jobs, if that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<super::stand_ins::Audit>)]
    pub admit: Option<Audit>,
    /// The edits that could not be tried, and the unknown keys that the other policies asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The keys of a [`PolicyConfig`], and perhaps the configuration that it is from.
#[derive(Debug, Deserialize, Serialize)]
pub struct TryBody {
    pub policy: PolicyTable,
    pub queues: Queues,
    pub limits: Limits,
    /// Its time zone, quotas, accounts and accounting are tried with the policies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Config>,
}

#[derive(Debug, Default, Deserialize, Serialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TryQuery {
    /// Also put the past jobs to the `admit` policies.
    pub admit: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
pub struct Move {
    pub id: u64,
    /// As commands name it, such as `5.17` for a task.
    #[serde(default)]
    pub job: String,
    pub name: String,
    pub user: String,
    pub start: Option<i64>,
    pub candidate_start: Option<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slurm: Option<SlurmStanding>,
}

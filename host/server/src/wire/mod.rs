//! The JSON of the API, for the daemon and its clients alike.
#![expect(
    missing_docs,
    reason = "comments here go into the OpenAPI document, where a name often says it all"
)]

mod elastic;
mod facts;
mod jobs;
mod notes;
mod policy;
mod prune;
mod scripts;
mod selection;
mod slurm;
pub(crate) mod stand_ins;
mod timeline;
mod update;
mod usage;

pub use elastic::{ElasticTerms, Report, ShareView};
pub use facts::*;
pub use jobs::*;
pub use notes::*;
pub use policy::*;
pub use prune::*;
pub use scripts::{ClusterView, JobFiles, ScriptBody};
pub use selection::*;
use serde::{Deserialize, Serialize};
pub use slurm::*;
pub use timeline::*;
pub use update::*;
pub use usage::*;
use utoipa::ToSchema;

/// The header whose value makes a repeated submission return the first one's id.
pub const IDEMPOTENCY_KEY: &str = "idempotency-key";

/// The header of a piece of a log that says whether the job had ended before the piece was read.
pub const JOB_ENDED: &str = "slotwise-job-ended";

/// The body of every response that is not a success.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct ErrorBody {
    /// The cause and the fix.
    pub error: String,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Health {
    pub version: String,
    /// Whether the daemon can take and start jobs.
    pub healthy: bool,
    /// The gravest of the troubles, if the daemon is not healthy.
    pub problem: Option<String>,
    /// All that is wrong just now, by kind.
    #[serde(default)]
    pub troubles: std::collections::BTreeMap<String, String>,
    /// On Slurm: `watch`, `order` or `place`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct NodeView {
    pub name: String,
    /// `idle`, `busy`, `draining` (drained, with jobs still running), `drained`, or `down` in its engine.
    pub state: String,
    pub units: String,
    /// How many units of each leaf level it has.
    pub total: std::collections::BTreeMap<String, u64>,
    /// How many of them jobs hold.
    pub used: std::collections::BTreeMap<String, u64>,
    /// How many are held by work that slotwise did not place.
    pub foreign: std::collections::BTreeMap<String, u64>,
    pub jobs: Vec<u64>,
    /// The same jobs as commands name them, such as `5.17` for a task.
    #[serde(default)]
    pub job_names: Vec<String>,
    /// Why it is drained now.
    pub reason: Option<String>,
    /// Its drains and configured outages that have not ended, by their beginning.
    pub outages: Vec<Drain>,
}

/// Times are in seconds since the Unix epoch.
#[derive(Clone, Debug, Default, Deserialize, Serialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Drain {
    pub reason: String,
    /// By default at once.
    pub from: Option<i64>,
    /// By default until the node is resumed.
    pub until: Option<i64>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Shrink {
    /// The job returns all that it holds of these.
    pub nodes: Vec<String>,
}

#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct Shrunk {
    /// The nodes that the job keeps.
    pub nodes: Vec<String>,
}

/// An entry of the event stream.
#[derive(Clone, Debug, Deserialize, Serialize, ToSchema)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Announcement {
    /// Jobs from `id` on were submitted.
    Submitted { id: u64, tasks: u64 },
    /// A job's state has changed, and is on disk.
    Job { id: u64, state: String, generation: u64 },
    /// Jobs from `id` on have other terms, or another walltime.
    Updated { id: u64, tasks: u64 },
    /// The policies were swapped, or a swap was refused.
    Swap { generation: u64, error: Option<String> },
    /// A policy call failed.
    Fault { hook: String, policy: String, cause: String },
    /// The listener was too slow, and missed this many entries.
    Missed { count: u64 },
}

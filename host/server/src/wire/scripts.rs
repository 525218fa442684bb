//! Scripts, and the files that jobs choose for their output.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use slotwise_formats::script::{Offer, ScriptTerms, System, Warned};
use utoipa::ToSchema;

/// A script that is kept with its job. The daemon does not read directives; `slotwise submit` does.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ScriptBody {
    /// At most 256 KiB. Its `#!` line names the interpreter, which is otherwise `/bin/sh`.
    pub text: String,
    /// `slurm` or `oar`, for the variables of that system.
    #[schema(value_type = Option<String>)]
    pub system: Option<System>,
    /// For `SLURM_NTASKS`.
    pub tasks: Option<u32>,
    /// `--ntasks-per-node`, for `admit` policies.
    pub tasks_per_node: Option<u32>,
    /// For `SLURM_CPUS_PER_TASK`.
    pub cores_per_task: Option<u32>,
    /// `--mem-per-cpu`, for `admit` policies.
    pub mib_per_core: Option<u64>,
    /// Who gets the checkpoint signal: `job`, which is the default, `script` or `steps`.
    #[schema(value_type = Option<String>)]
    pub warned: Option<Warned>,
}

impl ScriptBody {
    pub fn new(text: String, terms: ScriptTerms) -> Self {
        let ScriptTerms { system, tasks, tasks_per_node, cores_per_task, mib_per_core, warned } =
            terms;
        Self {
            text,
            system,
            tasks,
            tasks_per_node,
            cores_per_task,
            mib_per_core,
            warned: Some(warned),
        }
    }

    pub(crate) fn terms(&self) -> ScriptTerms {
        let &Self { text: _, system, tasks, tasks_per_node, cores_per_task, mib_per_core, warned } =
            self;
        ScriptTerms {
            system,
            tasks,
            tasks_per_node,
            cores_per_task,
            mib_per_core,
            warned: warned.unwrap_or_default(),
        }
    }
}

/// The files that a job's latest run has in place of its log.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct JobFiles {
    /// Unless it is set, the output is in the log.
    pub output: Option<String>,
    /// Unless it is set, errors are with the output.
    pub error: Option<String>,
    /// Whom the job runs as.
    pub uid: u32,
    /// Until it has started, the files are not the job's.
    pub started: bool,
    pub ended: bool,
}

/// What a job can ask for.
#[derive(Debug, Deserialize, Serialize, ToSchema)]
pub struct ClusterView {
    pub queues: Vec<String>,
    /// How many blocks there are of each level.
    pub total: BTreeMap<String, u32>,
    /// The most units of each leaf level that one node has.
    pub per_node: BTreeMap<String, u32>,
    /// The properties of the nodes, with those of their values that are text.
    #[schema(value_type = BTreeMap<String, Vec<String>>)]
    pub properties: BTreeMap<String, BTreeSet<String>>,
}

impl From<Offer> for ClusterView {
    fn from(Offer { queues, total, per_node, properties }: Offer) -> Self {
        Self { queues: queues.into_iter().collect(), total, per_node, properties }
    }
}

impl From<ClusterView> for Offer {
    fn from(ClusterView { queues, total, per_node, properties }: ClusterView) -> Self {
        Self { queues: queues.into_iter().collect(), total, per_node, properties }
    }
}

//! The `engine` table: who executes a daemon's jobs, if not its own machine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::syntax::Length;

/// The `engine` table.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "use", rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Engine {
    Slurm(Slurm),
    Kubernetes(Kubernetes),
}

impl Engine {
    /// What people call it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Slurm(_) => "Slurm",
            Self::Kubernetes(_) => "Kubernetes",
        }
    }
}

/// The settings for Slurm.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slurm {
    /// Where jobs run. Its nodes are the cluster.
    pub partition: String,
    /// The partitions whose jobs are adopted, each with the queue that they go to.
    #[serde(default)]
    pub gates: BTreeMap<String, String>,
    /// How often Slurm is asked for its jobs and nodes.
    #[serde(default = "default_poll")]
    pub poll: Length,
}

fn default_poll() -> Length {
    Length(2)
}

/// The settings for Kubernetes.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kubernetes {
    /// The `schedulerName` of the pods to schedule.
    pub scheduler_name: String,
    /// By default `$KUBECONFIG`, `~/.kube/config`, or the pod's own service account.
    pub kubeconfig: Option<PathBuf>,
    /// Where the replicas' Lease is, by default in `slotwise`. If this is given, no pod is bound
    /// without the Lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_namespace: Option<String>,
    /// How long a leader may be silent before another replica takes over.
    #[serde(skip_serializing_if = "is_usual_lease")]
    pub lease_duration: Length,
}

/// That of Kubernetes' own scheduler.
const USUAL_LEASE: Length = Length(15);

fn is_usual_lease(duration: &Length) -> bool {
    *duration == USUAL_LEASE
}

impl Default for Kubernetes {
    fn default() -> Self {
        Self {
            scheduler_name: "slotwise".into(),
            kubeconfig: None,
            lease_namespace: None,
            lease_duration: USUAL_LEASE,
        }
    }
}

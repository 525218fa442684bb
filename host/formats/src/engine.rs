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

    /// Only Slurm has modes.
    pub fn mode(&self) -> Option<Mode> {
        match self {
            Self::Slurm(settings) => Some(settings.mode()),
            Self::Kubernetes(_) => None,
        }
    }
}

/// How much slotwise decides on Slurm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Nothing. It mirrors Slurm's nodes and jobs, and never writes.
    Watch,
    /// The priorities of the pending jobs. Slurm places them.
    Order,
    /// When and where the jobs in the gates run.
    Place,
}

impl Mode {
    /// The word for it in files and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Watch => "watch",
            Self::Order => "order",
            Self::Place => "place",
        }
    }

    /// Whether Slurm starts the jobs, and the daemon only mirrors them.
    pub fn mirrors(self) -> bool {
        self != Self::Place
    }
}

/// The settings for Slurm.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Slurm {
    /// By default `place` if `partition` or `gates` is given, and otherwise `watch`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// In `watch` and `order`: partitions, each with the queue that its jobs show in.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub queues: BTreeMap<String, String>,
    /// In `place`: where jobs run.
    #[serde(default)]
    pub partition: String,
    /// The partitions whose jobs are adopted, each with the queue that they go to.
    #[serde(default)]
    pub gates: BTreeMap<String, String>,
    /// How often Slurm is asked for its jobs and nodes.
    #[serde(default = "default_poll")]
    pub poll: Length,
}

impl Slurm {
    /// The one that is given, or else the one that the other keys imply.
    pub fn mode(&self) -> Mode {
        let has_gates = !self.partition.is_empty() || !self.gates.is_empty();
        self.mode.unwrap_or(if has_gates { Mode::Place } else { Mode::Watch })
    }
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
}

impl Default for Kubernetes {
    fn default() -> Self {
        Self { scheduler_name: "slotwise".into(), kubeconfig: None }
    }
}

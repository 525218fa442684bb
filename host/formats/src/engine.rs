//! The `engine` table: who executes a daemon's jobs, if not its own machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use slotwise_core::DEFAULT_QUEUE;

use crate::syntax::Length;

/// A node has a property that begins so for each of its partitions in Slurm.
pub const PARTITION_PREFIX: &str = "partition:";

/// The property of a partition's nodes.
pub fn partition_property(name: &str) -> String {
    format!("{PARTITION_PREFIX}{name}")
}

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
    /// The partitions whose jobs are adopted.
    #[serde(default)]
    pub gates: BTreeMap<String, Gate>,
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

/// Where the jobs of a gate go.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(from = "GateEntry", into = "GateEntry")]
pub struct Gate {
    /// Their queue in slotwise.
    pub queue: String,
    /// Where they run, if not in the engine's `partition`.
    pub partition: Option<String>,
}

/// A queue, or a table with a `queue` and the `partition` where the jobs run.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum GateEntry {
    Queue(String),
    Table(GateTable),
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct GateTable {
    queue: Option<String>,
    partition: Option<String>,
}

// An untagged enum would not say which key is wrong.
impl<'de> Deserialize<'de> for GateEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(queue) => Ok(Self::Queue(queue)),
            table @ Value::Object(_) => {
                GateTable::deserialize(table).map(Self::Table).map_err(D::Error::custom)
            }
            _ => {
                Err(D::Error::custom("a gate is a queue, or a table with `queue` and `partition`"))
            }
        }
    }
}

impl From<GateEntry> for Gate {
    fn from(entry: GateEntry) -> Self {
        match entry {
            GateEntry::Queue(queue) => Self { queue, partition: None },
            GateEntry::Table(GateTable { queue, partition }) => {
                Self { queue: queue.unwrap_or_else(|| DEFAULT_QUEUE.into()), partition }
            }
        }
    }
}

impl From<Gate> for GateEntry {
    fn from(Gate { queue, partition }: Gate) -> Self {
        match partition {
            None => Self::Queue(queue),
            Some(_) => Self::Table(GateTable { queue: Some(queue), partition }),
        }
    }
}

impl Slurm {
    /// Where the jobs of a gate run.
    pub fn partition_behind<'a>(&'a self, gate: &'a Gate) -> &'a str {
        gate.partition.as_ref().unwrap_or(&self.partition)
    }

    /// All those in which slotwise places jobs. Their nodes are the cluster.
    pub fn partitions(&self) -> BTreeSet<&str> {
        let behind = self.gates.values().map(|gate| self.partition_behind(gate));
        behind.chain([self.partition.as_str()]).collect()
    }

    /// Where the jobs that are submitted to a queue of slotwise's run: behind a gate of that queue.
    pub fn partition_of(&self, queue: &str) -> &str {
        let gates = self.gates.values().filter(|gate| gate.queue == queue);
        let behind = gates.map(|gate| self.partition_behind(gate));
        behind.min_by_key(|name| *name != self.partition).unwrap_or(&self.partition)
    }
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

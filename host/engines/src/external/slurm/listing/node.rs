//! A node, as `scontrol --json show nodes` prints it, or `sinfo --json` in 22.05.

use std::hash::Hash;
use std::sync::Arc;

use serde::Deserialize;
use slotwise_formats::engine::partition_property;

use super::pairs::Pairs;
use super::values::{text, words};
use crate::external::slurm::error::Error;
use crate::external::slurm::gres::{cores_and_memory, gres, gres_amounts};
use crate::external::snapshot::add;
use crate::external::{Amounts, Node};

/// The property with the MiB that a node has for jobs.
pub const REAL_MEMORY: &str = "real_memory";

/// The states that a reservation gives its nodes. They are not down, since it has an end.
const RESERVED_STATES: [&str; 2] = ["MAINTENANCE", "RESERVED"];

/// A node takes jobs if it has no other states than these.
const HARMLESS_STATES: [&str; 10] = [
    "ALLOCATED",
    "CLOUD",
    "COMPLETING",
    "DYNAMIC_FUTURE",
    "DYNAMIC_NORM",
    "IDLE",
    "MIXED",
    "PLANNED",
    "POWERED_DOWN",
    "POWERING_UP",
];

#[derive(Debug, Default, Deserialize)]
pub struct NodeRecord {
    pub name: String,
    pub partitions: Vec<String>,
    #[serde(deserialize_with = "words")]
    state: Vec<String>,
    #[serde(deserialize_with = "text")]
    reason: String,
    cpus: u32,
    /// Without those that are kept for the system.
    effective_cpus: u32,
    sockets: u32,
    cores: u32,
    real_memory: u32,
    /// The part that is kept for the system.
    specialized_memory: u32,
    #[serde(deserialize_with = "words")]
    features: Vec<String>,
    #[serde(deserialize_with = "text")]
    pub(super) gres: String,
    alloc_cpus: u32,
    alloc_memory: u32,
    /// See [`counters`](super::counters).
    #[serde(skip)]
    pub(super) counters: Amounts,
}

impl NodeRecord {
    /// The JSON of 22.05 lacks what is kept for the system, so `line` is the node's from `scontrol`.
    pub(super) fn of_22_05(mut json: serde_json::Value, line: &Pairs) -> Result<Self, Error> {
        let flags = json["state_flags"].as_array().into_iter().flatten();
        let states = [&json["state"]].into_iter().chain(flags).filter_map(|it| it.as_str());
        json["state"] = states.map(str::to_uppercase).collect();
        json["effective_cpus"] = line.number("CPUEfctv")?.into();
        let kept = if line.has("MemSpecLimit") { line.number("MemSpecLimit")? } else { 0 };
        json["specialized_memory"] = kept.into();
        serde_json::from_value(json).map_err(|cause| Error::UnknownJson { program: "sinfo", cause })
    }

    /// Slurm gives out whole cores, and counts each of their threads as a CPU.
    pub fn cpus_per_core(&self) -> u32 {
        (self.cpus / self.sockets.saturating_mul(self.cores).max(1)).max(1)
    }

    /// Those that jobs can have.
    pub fn cores(&self) -> u32 {
        self.effective_cpus / self.cpus_per_core()
    }

    pub fn cores_per_socket(&self) -> u32 {
        self.cores.max(1)
    }

    pub fn is_in(&self, partition: &str) -> bool {
        self.partitions.iter().any(|it| it == partition)
    }

    /// The names of its generic resources that are marked `no_consume`.
    pub fn uncounted(&self) -> impl Iterator<Item = &str> {
        gres(&self.gres).filter(|it| !it.is_counted).map(|it| it.name)
    }

    /// It is equal for nodes that would give any job the same.
    pub fn likeness(&self) -> impl Eq + Hash + use<'_> {
        let cpus = (self.cpus, self.effective_cpus, self.sockets, self.cores);
        let memory = (self.real_memory, self.specialized_memory);
        (cpus, memory, &self.features, &self.gres, &self.partitions)
    }

    pub fn to_node(&self) -> Arc<Node> {
        let mut amounts = gres_amounts(&self.gres);
        // A node whose memory is not configured reports 1.
        let memory = if self.real_memory > 1 { self.real_memory } else { 0 };
        let memory = memory.saturating_sub(self.specialized_memory);
        add(&mut amounts, &cores_and_memory(self.cores(), memory));
        add(&mut amounts, &self.counters);
        let names =
            self.features.iter().cloned().chain(gres(&self.gres).filter_map(|it| it.typed()));
        let names = names.chain(self.uncounted().map(String::from));
        let names = names.chain(self.partitions.iter().map(|name| partition_property(name)));
        let properties = names.map(|name| (name, 1.into()));
        let properties = properties.chain([(REAL_MEMORY.into(), memory.into())]).collect();
        Arc::new(Node { name: self.name.clone(), amounts, properties })
    }

    pub fn is_reserved(&self) -> bool {
        self.state.iter().any(|state| RESERVED_STATES.contains(&state.as_str()))
    }

    pub fn allocated(&self) -> Amounts {
        cores_and_memory(self.alloc_cpus.div_ceil(self.cpus_per_core()), self.alloc_memory)
    }

    /// Whether a job is still leaving it.
    pub fn is_completing(&self) -> bool {
        self.state.iter().any(|state| state == "COMPLETING")
    }

    pub fn down(&self) -> Option<String> {
        let states = self.state.iter().map(String::as_str);
        let states =
            states.filter(|it| !HARMLESS_STATES.contains(it) && !RESERVED_STATES.contains(it));
        let states = Vec::from_iter(states.map(str::to_lowercase)).join(", ");
        let reason =
            if self.reason.is_empty() { String::new() } else { format!(": {}", self.reason) };
        (!states.is_empty()).then(|| format!("{states} in Slurm{reason}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_core_with_two_threads_is_one_unit_and_the_system_keeps_its_part() {
        let record = NodeRecord {
            cpus: 16,
            effective_cpus: 14,
            sockets: 2,
            cores: 4,
            real_memory: 4000,
            specialized_memory: 100,
            ..Default::default()
        };
        assert_eq!(record.to_node().amounts, cores_and_memory(7, 3900));
    }
}

//! Slurm's trackable resources as a cluster's levels.

use slotwise_core::MEMORY_MIB;

use crate::external::Amounts;
use crate::external::slurm::gres::CORE;

pub(super) struct Levels {
    /// In Slurm's measures.
    totals: Amounts,
    /// 1 where the configuration counts Slurm's CPUs.
    cpus_per_core: f64,
    /// The most CPUs of one node.
    widest: u64,
}

impl Levels {
    pub(super) fn new(totals: Amounts, cpus_per_core: f64, widest: u64) -> Self {
        Self { totals, cpus_per_core, widest }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.totals.keys().map(String::as_str)
    }

    /// The level of the like of `cpu` or `gres/gpu`, if the cluster has it.
    pub(super) fn of(&self, resource: &str) -> Option<&str> {
        let resource = resource.to_lowercase();
        let level = match resource.as_str() {
            "cpu" => CORE,
            "mem" => MEMORY_MIB,
            other => other.strip_prefix("gres/")?,
        };
        self.names().find(|name| name.eq_ignore_ascii_case(level))
    }

    /// How many of what Slurm counts make one unit.
    pub(super) fn unit(&self, level: &str) -> f64 {
        if level == CORE { self.cpus_per_core } else { 1.0 }
    }

    pub(super) fn total(&self, level: &str) -> u64 {
        self.totals.get(level).copied().unwrap_or(1)
    }

    /// The most CPUs that so many nodes have.
    pub(super) fn cpus_of(&self, nodes: u64) -> u64 {
        nodes.saturating_mul(self.widest)
    }
}

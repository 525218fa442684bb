//! The cluster that a log's processors stand for.

use std::sync::Arc;

use slotwise_core::{Cluster, NODE, Seconds, Span, UnitSet};
use slotwise_formats::cluster::{self, ClusterError, GroupEntry};

/// A slot has a bit for each node, so more processors than this are grouped into nodes.
const NODES_MAX: u32 = 1024;
const CORES_PER_NODE: u32 = 64;
/// Past this many such nodes, the nodes grow instead.
const GROUPED_NODES_MAX: u32 = 16_384;
const PROCESSORS_MAX: u32 = 1 << 24;
pub(crate) const CORE: &str = "core";

/// Why a cluster cannot run a replay.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum MachineError {
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error("the cluster needs a level named `core` or `node`")]
    NoProcessors,
    #[error("a replay may have at most {PROCESSORS_MAX} processors")]
    TooManyProcessors,
}

/// A cluster, and the level of it whose blocks are a log's processors.
#[derive(Clone, Debug)]
pub struct Machine {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) guard: Seconds,
    level: &'static str,
    processors: u32,
    /// The units of each processor, unless the processors are the units.
    blocks: Option<Vec<Span>>,
    /// Whether its nodes are real ones, and not only a way to store processors.
    has_real_nodes: bool,
}

impl Machine {
    /// A machine of interchangeable processors.
    pub fn of_processors(count: u32, guard: Seconds) -> Result<Self, MachineError> {
        check_size(count)?;
        let shapes = if count <= NODES_MAX {
            vec![format!("node={count}")]
        } else {
            let cores = count.div_ceil(GROUPED_NODES_MAX).max(CORES_PER_NODE);
            let groups = [(count / cores, cores), (1, count % cores)];
            let groups = groups.iter().filter(|(_, cores)| *cores > 0);
            groups.map(|(nodes, cores)| format!("node={nodes}/core={cores}")).collect()
        };
        let groups: Vec<_> = shapes.into_iter().map(GroupEntry::of_shape).collect();
        Ok(Self { has_real_nodes: false, ..Self::of_groups(&groups, guard)? })
    }

    /// A machine whose processors are its cores, or its nodes if it has no cores.
    pub fn of_groups(groups: &[GroupEntry], guard: Seconds) -> Result<Self, MachineError> {
        let cluster = cluster::build(groups)?;
        let level = [CORE, NODE].into_iter().find(|level| cluster.capacity(level) > 0);
        let level = level.ok_or(MachineError::NoProcessors)?;
        let processors = cluster.capacity(level);
        check_size(processors)?;
        let are_units = cluster.units() == Span::new(0, processors);
        let blocks = (!are_units).then(|| cluster.blocks(level).collect());
        let cluster = Arc::new(cluster);
        Ok(Self { cluster, guard, level, processors, blocks, has_real_nodes: true })
    }

    /// The same machine, where interchangeable processors count as cores, as in an `admit` rule.
    pub fn with_cores(self) -> Result<Self, MachineError> {
        if self.has_real_nodes || self.level == CORE {
            return Ok(self);
        }
        let group = GroupEntry::of_shape(format!("node={}/core=1", self.processors));
        Ok(Self { has_real_nodes: false, ..Self::of_groups(&[group], self.guard)? })
    }

    /// Its hardware.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// How many processors it has.
    pub fn processors(&self) -> u32 {
        self.processors
    }

    /// The processors that these units are in, numbered from 0 without gaps for GPUs or memory.
    pub fn processors_of(&self, units: &UnitSet) -> UnitSet {
        let Some(blocks) = &self.blocks else { return units.clone() };
        let numbers = units.spans().iter().map(|span| {
            let first = blocks.partition_point(|block| block.end <= span.start);
            let end = blocks.partition_point(|block| block.start < span.end);
            Span::new(first as u32, end as u32)
        });
        numbers.filter(|span| !span.is_empty()).collect()
    }

    /// The level whose blocks are its processors.
    pub(crate) fn level(&self) -> &'static str {
        self.level
    }

    /// Whether it has nodes among which a job's cores can be divided.
    pub(crate) fn has_cores_in_nodes(&self) -> bool {
        self.has_real_nodes && self.level == CORE && self.cluster.capacity(NODE) > 0
    }
}

fn check_size(processors: u32) -> Result<(), MachineError> {
    if processors > PROCESSORS_MAX {
        return Err(MachineError::TooManyProcessors);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn machine() -> Machine {
        Machine::of_groups(&[GroupEntry::of_shape("node=2/(core=4+gpu=2)".into())], 0).unwrap()
    }

    #[test]
    fn processors_are_numbered_past_other_units() {
        assert_eq!(machine().processors_of(&Span::new(3, 8).into()).to_string(), "3-5");
        assert!(machine().processors_of(&Span::new(4, 6).into()).is_empty());
    }
}

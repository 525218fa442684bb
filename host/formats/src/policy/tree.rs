//! The keys of `queues` that make a tree of them.

use std::collections::BTreeMap;

use slotwise_core::{self as core, Cluster, QueueRules, QueueTree, TreeError};

use super::tables::{PolicyTable, Preemption, QueueTable, Sort};
use crate::text::excerpt;

impl From<&QueueTable> for QueueRules {
    fn from(table: &QueueTable) -> Self {
        Self {
            parent: table.parent.clone(),
            guaranteed: table.guaranteed.clone(),
            max: table.max.clone(),
            max_running: table.max_running,
            max_walltime: table.max_walltime.map(|length| length.0),
            max_nodes: table.max_nodes,
            is_fair: table.sort.map(|sort| sort == Sort::Fair),
            priority_offset: table.priority_offset,
            has_priority_fence: table.priority_fence,
            preemption: match table.preemption {
                Preemption::Allowed => core::Preemption::Allowed,
                Preemption::Fence => core::Preemption::Fence,
                Preemption::Disabled => core::Preemption::Disabled,
            },
        }
    }
}

/// Why queues make no tree, or none that fits the cluster.
#[derive(Debug, thiserror::Error)]
#[error("{}", excerpt(&.0.to_string(), 400))]
pub struct QueuesError(pub TreeError);

/// The tree of these queues, checked against the cluster if that is known.
pub fn queue_tree(
    queues: &BTreeMap<String, QueueTable>,
    cluster: Option<&Cluster>,
) -> Result<QueueTree, QueuesError> {
    let rules = queues.iter().map(|(name, table)| (name.clone(), table.into())).collect();
    let tree = QueueTree::new(&rules).map_err(QueuesError)?;
    if let Some(cluster) = cluster {
        tree.check_levels(cluster).map_err(QueuesError)?;
    }
    Ok(tree)
}

/// A queue's policies, with what it leaves out taken from the queues that it is in.
pub(super) fn inherited(queues: &BTreeMap<String, QueueTable>, queue: &QueueTable) -> PolicyTable {
    ancestors(queues, queue)
        .fold(queue.policy.clone(), |own, (_, parent)| own.inheriting(parent.policy.clone()))
}

/// The queues that a queue is in, with their names, from its parent up.
pub(crate) fn ancestors<'a>(
    queues: &'a BTreeMap<String, QueueTable>,
    queue: &QueueTable,
) -> impl Iterator<Item = (&'a String, &'a QueueTable)> {
    // Parents may yet turn out to form a loop.
    const STEPS_MAX: usize = 64;
    let parent = |queue: &QueueTable| queues.get_key_value(queue.parent.as_ref()?);
    std::iter::successors(parent(queue), move |(_, queue)| parent(queue)).take(STEPS_MAX)
}

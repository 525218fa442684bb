//! The keys of `queues` that make a tree of them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{self as core, Cluster, QueueRules, QueueTree};

use super::{PolicyTable, QueueTable};
use crate::text::excerpt;

/// How what is in a queue should be sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    /// The oldest first.
    Fifo,
    /// The smallest share first.
    Fair,
}

/// How a queue takes part in evictions for guarantees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the manual is the reference")]
pub enum Preemption {
    #[default]
    Allowed,
    Fence,
    Disabled,
}

impl From<&QueueTable> for QueueRules {
    fn from(table: &QueueTable) -> Self {
        Self {
            parent: table.parent.clone(),
            guaranteed: table.guaranteed.clone(),
            max: table.max.clone(),
            max_running: table.max_running,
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

/// The tree of these queues, checked against the cluster if that is known.
pub fn queue_tree(
    queues: &BTreeMap<String, QueueTable>,
    cluster: Option<&Cluster>,
) -> Result<QueueTree, String> {
    let terms = queues.iter().map(|(name, table)| (name.clone(), table.into())).collect();
    QueueTree::new(&terms)
        .and_then(|tree| cluster.map_or(Ok(()), |it| tree.check_levels(it)).map(|()| tree))
        .map_err(|error| excerpt(&error.to_string(), 400))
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

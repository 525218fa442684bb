//! The keys by which policies read the queue tree.

use std::collections::BTreeSet;

use slotwise_core::{DEFAULT_QUEUE, QueueTree};

/// The listed queues and the default one, if they can hold jobs, one on each line.
pub(crate) fn names(tree: &QueueTree) -> String {
    let all = tree.listed().chain([DEFAULT_QUEUE]);
    let leaves = BTreeSet::from_iter(all.filter(|queue| tree.is_leaf(queue)));
    Vec::from_iter(leaves).join("\n")
}

/// `None` for a key that the queue does not have, or that means nothing here.
pub(crate) fn number(tree: &QueueTree, queue: &str, key: &str) -> Option<f64> {
    let terms = tree.terms(queue);
    match (key, key.split_once('.')) {
        (_, Some(("guaranteed", level))) => terms?.guaranteed.get(level).map(|&it| it as f64),
        (_, Some(("max", level))) => terms?.max.get(level).map(|&it| it as f64),
        ("max_running", _) => terms?.max_running.map(f64::from),
        ("fair", _) => Some(tree.is_fair(queue).into()),
        ("priority_offset", _) => Some(terms.map_or(0, |terms| terms.priority_offset).into()),
        ("priority_fence", _) => Some(terms.is_some_and(|terms| terms.has_priority_fence).into()),
        _ => None,
    }
}

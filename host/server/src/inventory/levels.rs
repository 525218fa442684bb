//! Which of the nodes' resources are levels, where there are too many for a cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use slotwise_core::{MEMORY_MIB, NODE, STORAGE_MIB, Term};
use slotwise_engines::external::{ExternalJob, NodeReport};
use slotwise_formats::syntax::parse_request;

/// A cluster has 64 levels, and `node` is one.
pub(super) const LEAVES_MAX: usize = 63;
/// If not all resources fit, the rest is kept for those that jobs come to ask for.
const UNASKED_MAX: usize = 32;
const BASIC: [&str; 5] = ["core", "millicore", MEMORY_MIB, "pod", STORAGE_MIB];

/// The levels that the requests of these jobs name.
pub(super) fn asked(external_jobs: &[Arc<ExternalJob>]) -> BTreeSet<String> {
    fn add(levels: &mut BTreeSet<String>, terms: &[Term]) {
        for term in terms {
            levels.insert(term.level.clone());
            add(levels, &term.inside);
        }
    }
    let texts: HashSet<&str> = external_jobs.iter().map(|it| &*it.request).collect();
    let mut levels = BTreeSet::new();
    for request in texts.into_iter().filter_map(|text| parse_request(text).ok()) {
        add(&mut levels, request.parts());
    }
    levels
}

/// The levels that are `kept`, then those that jobs ask for, then those that most nodes have.
pub(super) fn choose<'a>(
    mut kept: BTreeSet<&'a str>,
    reports: &'a [NodeReport],
    external_jobs: &[Arc<ExternalJob>],
) -> BTreeSet<&'a str> {
    let mut nodes = BTreeMap::<&str, usize>::new();
    for level in reports.iter().flat_map(|it| it.node.amounts.keys()).filter(|&it| it != NODE) {
        *nodes.entry(level).or_default() += 1;
    }
    let mut others = Vec::from_iter(nodes.keys().copied().filter(|level| !kept.contains(level)));
    if kept.len() + others.len() <= LEAVES_MAX {
        kept.extend(others);
        return kept;
    }
    let asked = asked(external_jobs);
    let is_needed = |level: &str| BASIC.contains(&level) || asked.contains(level);
    others.sort_by_key(|&level| (!BASIC.contains(&level), !is_needed(level), Reverse(nodes[level])));
    for level in others {
        if kept.len() < if is_needed(level) { LEAVES_MAX } else { UNASKED_MAX } {
            kept.insert(level);
        }
    }
    kept
}

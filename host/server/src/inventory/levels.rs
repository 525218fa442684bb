//! Which of the nodes' resources are levels, where there are too many for a cluster.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use slotwise_core::{MEMORY_MIB, STORAGE_MIB, Term};
use slotwise_formats::syntax::parse_request;

use super::place::Place;

/// A cluster has 64 levels, and `node` is one.
pub(super) const LEAVES_MAX: usize = 63;
/// How many are levels if not all can be. With the others between them, a node's shape has under
/// 100 terms, so that those of 10,000 nodes are within a cluster's limit.
const CHOSEN_MAX: usize = 48;
const BASIC: [&str; 5] = ["core", "millicore", MEMORY_MIB, "pod", STORAGE_MIB];

/// The levels that these requests name.
pub(crate) fn levels_in<'a>(requests: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    fn add(levels: &mut BTreeSet<String>, terms: &[Term]) {
        for term in terms {
            levels.insert(term.level.clone());
            add(levels, &term.inside);
        }
    }
    let (texts, mut levels) = (HashSet::<&str>::from_iter(requests), BTreeSet::new());
    for request in texts.into_iter().filter_map(|text| parse_request(text).ok()) {
        add(&mut levels, request.parts());
    }
    levels
}

/// The resources that are to be no levels. Those that jobs ask for are spared first, then those that
/// are levels `before`, then those that most nodes have.
pub(super) fn to_leave_out(
    places: &[Place],
    before: &[Place],
    is_asked: impl Fn(&str) -> bool,
) -> BTreeSet<String> {
    let mut nodes = HashMap::<&str, usize>::new();
    for leaf in places.iter().flat_map(Place::leaves) {
        *nodes.entry(leaf.level).or_default() += 1;
    }
    if nodes.len() <= LEAVES_MAX {
        return BTreeSet::new();
    }
    let levels: HashSet<&str> = before.iter().flat_map(Place::levels).collect();
    let mut ranked = Vec::from_iter(nodes);
    ranked.sort_by_cached_key(|&(name, nodes)| {
        (Reverse((BASIC.contains(&name), is_asked(name), levels.contains(name), nodes)), name)
    });
    ranked[CHOSEN_MAX..].iter().map(|&(name, _)| name.into()).collect()
}

//! Checking what a site says of its queues.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Bounds, Branch, BranchId, LEVELS_MAX, QueueRules, QueueTree};
use crate::{Cluster, DEFAULT_QUEUE};

const DEPTH_MAX: usize = 32;

/// Why some queues make no tree.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("queue `{queue}`: {problem}")]
pub struct TreeError {
    queue: String,
    problem: String,
}

fn fail<T>(queue: &str, problem: String) -> Result<T, TreeError> {
    Err(TreeError { queue: queue.into(), problem })
}

impl QueueRules {
    fn levels(&self) -> impl Iterator<Item = &str> {
        self.guaranteed.keys().chain(self.max.keys()).map(String::as_str)
    }
}

impl QueueTree {
    /// The tree of these queues, if their terms agree with each other.
    pub fn new(queues: &BTreeMap<String, QueueRules>) -> Result<Self, TreeError> {
        let mut levels = BTreeSet::new();
        for (name, terms) in queues {
            levels.extend(terms.levels());
            if levels.len() > LEVELS_MAX {
                return fail(name, format!("all queues together name at most {LEVELS_MAX} levels"));
            }
        }
        let levels: Vec<Arc<str>> = levels.into_iter().map(Arc::from).collect();
        let bounds = |amounts: &BTreeMap<String, u64>| -> Bounds {
            std::array::from_fn(|index| amounts.get(&**levels.get(index)?).copied())
        };
        let ids = queues.keys().zip((0..).map(BranchId)).collect();
        let parents: BTreeSet<_> = queues.values().flat_map(|terms| &terms.parent).collect();
        let branch = |(name, terms): (&String, &QueueRules)| {
            Ok(Branch {
                name: name.as_str().into(),
                path: path(queues, &ids, name)?,
                is_leaf: !parents.contains(name),
                guaranteed: bounds(&terms.guaranteed),
                max: bounds(&terms.max),
                terms: terms.clone(),
            })
        };
        let tree = Self {
            branches: queues.iter().map(branch).collect::<Result<_, _>>()?,
            has_parents: !parents.is_empty(),
            has_limits: queues.values().any(|it| !it.max.is_empty() || it.max_running.is_some()),
            has_guarantees: queues.values().any(|terms| !terms.guaranteed.is_empty()),
            levels,
        };
        (0..tree.levels.len()).try_for_each(|level| tree.check_amounts(level)).map(|()| tree)
    }

    /// Fails if a queue names something other than one of the cluster's leaf levels.
    pub fn check_levels(&self, cluster: &Cluster) -> Result<(), TreeError> {
        if self.levels.is_empty() {
            return Ok(());
        }
        let known = cluster.counts(&cluster.units().into());
        for Branch { name, terms, .. } in &self.branches {
            if let Some(level) = terms.levels().find(|level| !known.contains_key(level)) {
                let known = Vec::from_iter(known.into_keys()).join(", ");
                return fail(name, format!("the cluster has no units of `{level}`; use {known}"));
            }
        }
        Ok(())
    }

    fn check_amounts(&self, index: usize) -> Result<(), TreeError> {
        let level = &self.levels[index];
        // What the queues in each one are promised. One with no guarantee passes theirs on.
        let mut promised = vec![0_u64; self.len()];
        for Branch { path, guaranteed, .. } in &self.branches {
            for &outer in &path[1..] {
                promised[outer.0] =
                    promised[outer.0].saturating_add(guaranteed[index].unwrap_or(0));
                if self[outer].guaranteed[index].is_some() {
                    break;
                }
            }
        }
        for (Branch { name, path, guaranteed, max, .. }, promised) in
            self.branches.iter().zip(promised)
        {
            let nearest_max = |path: &[BranchId]| {
                path.iter().find_map(|&id| Some(("max", id, self[id].max[index]?)))
            };
            let own_guarantee = guaranteed[index].map(|amount| ("guaranteed", path[0], amount));
            let rules = [
                ("its max", max[index], nearest_max(&path[1..])),
                ("its guarantee", guaranteed[index], nearest_max(path)),
                ("the guarantees in it", Some(promised), own_guarantee.or(nearest_max(path))),
            ];
            for (what, amount, bound) in rules {
                if let Some((amount, (key, owner, most))) = amount.zip(bound)
                    && amount > most
                {
                    let bound = format!("{key}.{level} = {most} of `{}`", self[owner].name);
                    let fix = "lower the one or raise the other";
                    return fail(name, format!("{bound} is less than {what}, {amount}; {fix}"));
                }
            }
        }
        Ok(())
    }
}

fn path(
    queues: &BTreeMap<String, QueueRules>,
    ids: &BTreeMap<&String, BranchId>,
    name: &String,
) -> Result<Vec<BranchId>, TreeError> {
    let (mut path, mut inner) = (vec![ids[name]], name);
    while let Some(parent) = &queues[inner].parent {
        let Some(&id) = ids.get(parent) else {
            return fail(inner, format!("its parent `{parent}` is not listed; add it to `queues`"));
        };
        if parent == DEFAULT_QUEUE {
            return fail(inner, format!("`{parent}` is for jobs; choose another parent"));
        }
        if path.contains(&id) {
            return fail(parent, format!("is inside itself; change the `parent` of `{inner}`"));
        }
        if path.len() == DEPTH_MAX {
            return fail(name, format!("queues nest at most {DEPTH_MAX} deep"));
        }
        path.push(id);
        inner = parent;
    }
    Ok(path)
}

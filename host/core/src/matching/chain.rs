//! Which plain requests are at least as hard to meet as which others.

use crate::cluster::LevelId;
use crate::{Cluster, Count, Filter, Term};

/// A request with one part, fixed counts, and no siblings, slots or exclusive steps:
/// `switch=1/node=2/core=4`.
#[derive(Debug)]
pub(super) struct Chain {
    filter: Option<Filter>,
    steps: Vec<(LevelId, u64)>,
}

impl Chain {
    pub(super) fn of(parts: &[Term], cluster: &Cluster) -> Option<Self> {
        let mut chain = Self { filter: parts.first()?.filter.clone(), steps: Vec::new() };
        let mut terms = parts;
        while let [term] = terms {
            let Count::Exactly(count) = term.count else { return None };
            let is_plain = term.inside.is_empty() || !(term.is_exclusive || term.is_slot());
            if !is_plain || term.filter.is_some() && !chain.steps.is_empty() {
                return None;
            }
            chain.steps.push((cluster.find_level(&term.level)?, count.into()));
            terms = &term.inside;
        }
        terms.is_empty().then_some(chain)
    }

    /// Whether any units that meet this chain contain some that meet `other`.
    pub(super) fn implies(&self, other: &Self, cluster: &Cluster) -> bool {
        if other.filter.is_some() && other.filter != self.filter {
            return false;
        }
        let mut steps = self.steps.iter();
        for (index, &(wanted, count)) in other.steps.iter().enumerate() {
            // Levels that `other` skips multiply what there is of the next one.
            let mut supplied = 1u64;
            let is_named = steps.any(|&(level, count)| {
                supplied = supplied.saturating_mul(count);
                level == wanted
            });
            if !is_named {
                let (last, _) = self.steps[self.steps.len() - 1];
                let each = cluster.level(last).fewest_units[wanted.index()];
                return index + 1 == other.steps.len()
                    && supplied.saturating_mul(each.into()) >= count;
            }
            if supplied < count {
                return false;
            }
        }
        // `other` takes its last level whole, so this chain must too.
        steps.next().is_none()
    }
}

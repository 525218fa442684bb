//! Which plain requests are at least as hard to meet as which others.

use crate::cluster::LevelId;
use crate::resources::bits;
use crate::{Cluster, Count, Term};

/// A level, and how many of its blocks.
pub(crate) type Step = (LevelId, u64);

/// A request with one part, fixed counts, and no siblings, slots or exclusive steps:
/// `switch=1/node=2/core=4`.
#[derive(Debug)]
pub(super) struct Chain {
    /// The cells that pass its filter, if it has one.
    cells: Option<Vec<u64>>,
    steps: Vec<Step>,
}

impl Chain {
    pub(super) fn of(parts: &[Term], cluster: &Cluster) -> Option<Self> {
        let cells = parts.first()?.filter.as_ref().map(|filter| cluster.cells_passing(filter));
        let mut chain = Self { cells, steps: Vec::new() };
        let mut terms = parts;
        while let [term] = terms {
            let Count::Exactly(count) = term.count else { return None };
            let is_plain = term.inside.is_empty() || !(term.is_exclusive || term.is_slot());
            if !is_plain || term.filter.is_some() && !chain.steps.is_empty() {
                return None;
            }
            chain.steps.push((cluster.find_level(&term.level)?, count));
            terms = &term.inside;
        }
        terms.is_empty().then_some(chain)
    }

    pub(super) fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Whether any units that meet this chain contain some that meet `other`.
    pub(super) fn implies(&self, other: &Self, cluster: &Cluster) -> bool {
        let is_within =
            |theirs: &[u64]| self.cells.as_ref().is_some_and(|ours| bits::is_subset(ours, theirs));
        other.cells.as_deref().is_none_or(is_within) && self.has_the_steps_of(other, cluster)
    }

    fn has_the_steps_of(&self, other: &Self, cluster: &Cluster) -> bool {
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
                let each = cluster.level(last).fewest_amounts[wanted.index()];
                return index + 1 == other.steps.len() && supplied.saturating_mul(each) >= count;
            }
            if supplied < count {
                return false;
            }
        }
        // `other` takes its last level whole, so this chain must too.
        steps.next().is_none()
    }
}

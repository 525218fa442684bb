//! An upper bound on what is free.

use super::tally::{Tallied, Tally, suffices};
use crate::matching::Demand;

#[derive(Clone, Copy)]
pub(crate) struct Room {
    free: Tally,
    tallied: Tallied,
}

impl Room {
    pub(super) fn new(free: Tally, tallied: Tallied) -> Self {
        Self { free, tallied }
    }

    /// What is left of it, at most, once one of these demands is met.
    pub(crate) fn beside<'a>(self, demands: impl Iterator<Item = &'a Demand>) -> Self {
        let taken = demands.map(|demand| self.tallied.of_demand(demand));
        let free = taken.fold(Tally::default(), |most, taken| {
            std::array::from_fn(|at| most[at].max(self.free[at].saturating_sub(taken[at])))
        });
        Self { free, ..self }
    }

    /// False only if the demand cannot be met from it.
    #[inline]
    pub(crate) fn could_hold(&self, demand: &Demand) -> bool {
        suffices(self.free, self.tallied.of_demand(demand))
    }
}

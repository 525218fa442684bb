//! What a line is sorted by.

use crate::collections::Item;
use crate::jobs::tasks::Arrival;
use crate::state::entry::Entry;
use crate::{JobId, Seconds};

/// A score as a number of which the lowest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(u64);

impl Rank {
    /// Before every score.
    pub(super) const OVERDUE: Self = Self(0);
    /// For all of which no score tells one from another.
    pub(super) const EVEN: Self = Self(1);

    /// The score is not NaN.
    pub(super) fn of(score: f64) -> Self {
        // Adding zero turns -0 into 0.
        let bits = (score + 0.0).to_bits();
        Self(if score < 0.0 { bits } else { bits ^ (u64::MAX >> 1) })
    }
}

/// A job's place in its section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    rank: Rank,
    arrival: Arrival,
    pub(super) job: JobId,
    pub(super) walltime: Seconds,
}

impl Ticket {
    pub(super) fn of(entry: &Entry, rank: Rank) -> Self {
        let Entry { job, first_walltime, .. } = entry;
        Self { rank, arrival: job.arrival(), job: job.id, walltime: *first_walltime }
    }

    /// A place behind all tasks of the same job that have the same rank.
    pub(super) fn after_its_job(self) -> Self {
        Self { arrival: self.arrival.after_its_job(), ..self }
    }
}

impl Item for Ticket {
    fn size(&self) -> u32 {
        self.walltime
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_higher_score_has_a_lower_rank() {
        let scores = [f64::INFINITY, f64::MAX, 1.5, 1e-310, 0.0, -1e-310, -2.0, f64::NEG_INFINITY];
        let ranks = [Rank::OVERDUE].into_iter().chain(scores.map(Rank::of));
        assert!(ranks.is_sorted_by(|a, b| a < b));
        assert_eq!(Rank::of(-0.0), Rank::of(0.0));
    }
}

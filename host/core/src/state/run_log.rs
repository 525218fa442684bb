//! Which running jobs have changed lately, so that a slot set can follow them from cycle to cycle.

use std::collections::VecDeque;

use super::entry::Entry;
use crate::{Booking, JobId, JobState, Time, UnitSet};

/// After more changes than these, it is quicker to build a slot set anew.
const CHANGES_MAX: usize = 256;

/// A job with no role has begun to run, or has ceased to run as it did.
#[derive(Clone, Debug)]
pub(crate) struct RunChange {
    pub(crate) job: JobId,
    /// Its units and the end of its walltime, if it ran until this change.
    pub(crate) before: Option<(UnitSet, Time)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RunLog {
    latest: VecDeque<RunChange>,
    count: u64,
}

impl Entry {
    /// Its booking if it runs and has no role. No two such jobs share a unit.
    #[inline]
    pub(crate) fn plain_run(&self) -> Option<&Booking> {
        match &self.job.state {
            JobState::Running(booking) if self.role.is_none() => Some(booking),
            _ => None,
        }
    }
}

impl RunLog {
    pub(super) fn record(&mut self, entry: &Entry, is_listed: bool) {
        let Some(booking) = entry.plain_run() else { return };
        if self.latest.len() == CHANGES_MAX {
            self.latest.pop_front();
        }
        let before = (!is_listed).then(|| (booking.units.clone(), booking.end()));
        self.latest.push_back(RunChange { job: entry.job.id, before });
        self.count += 1;
    }

    /// How many changes there have ever been.
    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// The changes after the first `count`, unless some of them are forgotten.
    pub(crate) fn since(&self, count: u64) -> Option<impl ExactSizeIterator<Item = &RunChange>> {
        let first = self.latest.len().checked_sub((self.count - count) as usize)?;
        Some(self.latest.range(first..))
    }
}

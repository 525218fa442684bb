//! The pauses between the attempts of jobs that fail at once.

use std::collections::BTreeMap;

use super::entry::Entries;
use super::validate::ensure;
use crate::{Broken, Invariant, JobId, Time};

const PAUSE_MAX: Time = 600;

/// How a job's last attempts went, if they were over at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RetryPause {
    /// How many in a row.
    pub failures: u32,
    /// When the last of them was over.
    pub since: Time,
}

impl RetryPause {
    /// The pause in seconds: none after the first failure, then 1, 2, 4 and so on up to ten minutes.
    pub fn seconds(self) -> Time {
        self.failures.checked_sub(2).map_or(0, |doublings| (1 << doublings.min(20)).min(PAUSE_MAX))
    }

    /// When the pause ends, if it lasts at `now`. Setting the clock back ends it.
    fn end(self, now: Time) -> Option<Time> {
        let end = self.since.saturating_add(self.seconds());
        (self.since..end).contains(&now).then_some(end)
    }
}

/// A job has an entry from its first such failure until it ends, or has run for longer.
#[derive(Clone, Debug, Default)]
pub(crate) struct RetryPauses(BTreeMap<JobId, RetryPause>);

impl RetryPauses {
    pub(crate) fn get(&self, job: JobId) -> Option<RetryPause> {
        self.0.get(&job).copied()
    }

    /// The job's pause, if that lasts at `now`.
    #[inline]
    pub(crate) fn lasting(&self, job: JobId, now: Time) -> Option<RetryPause> {
        if self.0.is_empty() { None } else { self.get(job).filter(|it| it.end(now).is_some()) }
    }

    /// The jobs whose pause lasts at `now`, by id.
    pub(crate) fn pausing(&self, now: Time) -> impl Iterator<Item = JobId> {
        self.0.iter().filter(move |(_, pause)| pause.end(now).is_some()).map(|(&job, _)| job)
    }

    pub(crate) fn next_end(&self, now: Time) -> Option<Time> {
        self.0.values().filter_map(|retry_pause| retry_pause.end(now)).min()
    }

    pub(crate) fn set(&mut self, job: JobId, retry_pause: RetryPause) {
        self.0.insert(job, retry_pause);
    }

    pub(crate) fn count_failure(&mut self, job: JobId, at: Time) {
        let failures =
            self.get(job).map_or(0, |retry_pause| retry_pause.failures).saturating_add(1);
        self.set(job, RetryPause { failures, since: at });
    }

    pub(crate) fn remove(&mut self, job: JobId) {
        self.0.remove(&job);
    }

    pub(super) fn validate(&self, entries: &Entries) -> Result<(), Broken> {
        for job in self.0.keys() {
            let is_live = entries.get(job).is_some_and(|it| it.job.state.outcome().is_none());
            ensure(is_live, Invariant::RetryPauses, *job)?;
        }
        Ok(())
    }
}

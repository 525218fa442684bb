//! The evictions that are under way, and the claims of the jobs that wait for them.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::Entries;
use super::validate::ensure;
use crate::{Broken, Eviction, Invariant, Job, JobId, JobState, Time};

#[derive(Clone, Debug, Default)]
pub(crate) struct Evictions {
    under_way: BTreeMap<JobId, Eviction>,
    claims: BTreeSet<JobId>,
    rounds: BTreeMap<JobId, u32>,
}

impl Evictions {
    /// The running jobs that have been told to go.
    pub(crate) fn under_way(&self) -> &BTreeMap<JobId, Eviction> {
        &self.under_way
    }

    pub(crate) fn is_leaving(&self, job: &JobId) -> bool {
        self.under_way.contains_key(job)
    }

    /// The waiting jobs for which others were evicted. They are booked before any queue.
    pub(crate) fn claims(&self) -> &BTreeSet<JobId> {
        &self.claims
    }

    /// In how many cycles others were evicted for a job since its state last changed.
    pub(crate) fn rounds(&self, job: JobId) -> u32 {
        self.rounds.get(&job).copied().unwrap_or(0)
    }

    pub(crate) fn begin(&mut self, victim: JobId, eviction: Eviction) {
        self.under_way.insert(victim, eviction);
    }

    /// Moves the end of a job's grace, if it is leaving.
    pub(crate) fn postpone(&mut self, victim: JobId, seconds: Time) {
        if let Some(eviction) = self.under_way.get_mut(&victim) {
            eviction.until += seconds;
        }
    }

    pub(crate) fn add_claim(&mut self, job: JobId) {
        self.claims.insert(job);
    }

    pub(crate) fn drop_claim(&mut self, job: JobId) {
        self.claims.remove(&job);
    }

    pub(crate) fn count_round(&mut self, needy: JobId) {
        *self.rounds.entry(needy).or_default() += 1;
    }

    /// Drops what belonged to a job's former state.
    pub(super) fn on_new_state(&mut self, job: &Job) {
        if !matches!(job.state, JobState::Running(_)) {
            self.under_way.remove(&job.id);
        }
        self.claims.remove(&job.id);
        self.rounds.remove(&job.id);
    }

    /// A round is counted for an ended job if the grace of one of its victims is cut afterwards.
    pub(super) fn forget(&mut self, job: JobId) {
        self.rounds.remove(&job);
    }

    pub(super) fn take_out(&mut self, job: JobId) {
        self.under_way.remove(&job);
        self.claims.remove(&job);
        self.rounds.remove(&job);
    }

    pub(super) fn validate(&self, entries: &Entries) -> Result<(), Broken> {
        let state = |job| entries.get(job).map(|entry| &entry.job.state);
        for job in self.under_way.keys() {
            ensure(matches!(state(job), Some(JobState::Running(_))), Invariant::Evictions, *job)?;
        }
        for job in &self.claims {
            let may_claim = state(job) == Some(&JobState::Waiting) && !entries[job].is_reservation;
            ensure(may_claim, Invariant::Claims, *job)?;
        }
        for job in self.rounds.keys() {
            ensure(entries.contains_key(job), Invariant::EvictionRounds, *job)?;
        }
        Ok(())
    }
}

//! Running jobs that must give up their units, and the jobs that wait for those units.

use std::collections::BTreeMap;

use crate::state::entry::Entry;
use crate::{
    Effect, FOREVER, Job, JobId, JobState, Refusal, Scheduler, Seconds, State, Time, UnitSet,
};

/// Why a running job must go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EvictedBy {
    /// This job needs its units.
    Job(JobId),
    /// Its container has ended.
    Container,
    /// It is a process of an elastic job whose share has shrunk.
    Share,
}

impl EvictedBy {
    /// The cause of an eviction of which only the needy job was kept. No process has a container.
    pub fn restored(needy: Option<JobId>, is_process: bool) -> Self {
        needy.map_or(if is_process { Self::Share } else { Self::Container }, Self::Job)
    }

    /// The job that needs the units.
    pub fn job(self) -> Option<JobId> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }
}

/// Completes "is evicted ...".
impl std::fmt::Display for EvictedBy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Job(job) => write!(f, "for job {job}"),
            Self::Container => f.write_str("as its container ended"),
            Self::Share => f.write_str("as its share shrank"),
        }
    }
}

/// A running job has been told to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Eviction {
    /// Why.
    pub by: EvictedBy,
    /// When it is stopped, unless it has ended by then.
    pub until: Time,
}

/// The bounds that the host puts on evictions, whatever the `preempt` policy says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EvictionRules {
    /// How long before a job of this queue starts, the besteffort jobs on its units are evicted.
    pub lead: Seconds,
    /// How long a job of this queue has waited before it evicts others for the queue's guarantee.
    pub delay: Seconds,
    /// How many jobs may be leaving at once before a job of this queue evicts no more.
    pub at_once: u32,
    /// How long a victim of this queue may go on.
    pub grace: Seconds,
    /// How long at most, if it asked for a checkpoint.
    pub longest_grace: Seconds,
    /// How long it has run before it can be a victim. By default besteffort jobs have no such time.
    pub min_run: Option<Seconds>,
    /// How often it can be one, unless it is besteffort. Those evict nobody, so they close no loop.
    pub per_job: u32,
}

impl Default for EvictionRules {
    fn default() -> Self {
        Self {
            lead: 0,
            delay: 30,
            at_once: 1000,
            grace: 0,
            longest_grace: 3600,
            min_run: None,
            per_job: 3,
        }
    }
}

impl EvictionRules {
    pub(crate) const USUAL_MIN_RUN: Seconds = 30;

    /// Until when a job may not be evicted, if it runs.
    pub(crate) fn protection(&self, job: &Job, is_besteffort: bool) -> Option<Time> {
        // A process evicts only processes, and those are counted by the elastic job.
        if !is_besteffort && job.attributes.elastic.is_none() && job.evictions >= self.per_job {
            return Some(FOREVER);
        }
        let min_run = self.min_run.unwrap_or(if is_besteffort { 0 } else { Self::USUAL_MIN_RUN });
        Some(job.state.booking()?.start + Time::from(min_run))
    }

    pub(crate) fn grace_of(&self, job: &Job) -> Seconds {
        if job.is_placeholder() {
            return 0;
        }
        job.attributes.checkpoint.unwrap_or(0).min(self.longest_grace).max(self.grace)
    }
}

impl State {
    /// The eviction of a running job that has been told to go.
    pub fn eviction(&self, job: JobId) -> Option<Eviction> {
        self.evictions.under_way().get(&job).copied()
    }

    /// Whether others were evicted for this waiting job, so that it is booked before any queue.
    pub fn has_claim(&self, job: JobId) -> bool {
        self.evictions.claims().contains(&job)
    }

    /// The running and reserved jobs whose types make a difference.
    pub(crate) fn booked_with_roles(&self) -> impl Iterator<Item = &Entry> {
        self.indexes.booked_with_roles().iter().map(|job| &self.entries[job])
    }

    /// The running ones among those, with their units.
    pub(crate) fn running_with_roles(&self) -> impl Iterator<Item = (&Entry, &UnitSet)> {
        self.booked_with_roles().filter_map(|entry| match &entry.job.state {
            JobState::Running(booking) => Some((entry, &booking.units)),
            _ => None,
        })
    }

    /// The units of the running containers of each name.
    pub(crate) fn rooms(&self) -> BTreeMap<&str, UnitSet> {
        let mut rooms = BTreeMap::<&str, UnitSet>::new();
        for (entry, units) in self.running_with_roles() {
            if let Some(room) =
                entry.role().container.as_deref().map(|name| rooms.entry(name).or_default())
            {
                *room = room.union(units);
            }
        }
        rooms
    }

    /// The inner jobs that run on units which no running container of theirs holds.
    pub(crate) fn strays(&self) -> Vec<(&Entry, &UnitSet)> {
        let rooms = self.rooms();
        let is_stray = |(entry, units): &(&Entry, &UnitSet)| {
            let inner = entry.role().inner.as_deref();
            inner.is_some_and(|name| {
                rooms.get(name).is_none_or(|room| !units.difference(room).is_empty())
            })
        };
        self.running_with_roles().filter(is_stray).collect()
    }

    /// Each job for which others were evicted and that still waits, with the time by which they are gone.
    pub(crate) fn claims(&self) -> BTreeMap<JobId, Time> {
        let mut claims: BTreeMap<_, _> =
            self.evictions.claims().iter().map(|&job| (job, self.now)).collect();
        for (victim, Eviction { by, .. }) in self.evictions.under_way() {
            let gone = self.occupancy(&self.entries[victim].job).map(|window| window.end);
            if let Some((deadline, gone)) = by.job().and_then(|by| claims.get_mut(&by)).zip(gone) {
                *deadline = gone.max(*deadline);
            }
        }
        claims
    }

    fn begin_eviction(&mut self, job: JobId, eviction: Eviction) {
        debug_assert!(
            matches!(self.entries[&job].job.state, JobState::Running(_)),
            "job {job} is evicted while it does not run"
        );
        self.evictions.begin(job, eviction);
        let is_claimant = |by: &JobId| {
            self.entries
                .get(by)
                .is_some_and(|entry| entry.job.state == JobState::Waiting && !entry.is_reservation)
        };
        let Some(needy) = eviction.by.job().filter(is_claimant) else { return };
        self.evictions.add_claim(needy);
        if self.entries[&needy].elastic.is_some()
            && let Some(units) = self.footprint(job)
            && let Some(&node) = self.cluster.nodes_of(units).first()
        {
            self.elastic.bind(needy, node);
        }
    }
}

impl Scheduler {
    pub(crate) fn evict(&mut self, job: JobId, eviction: Eviction) {
        let grace = (eviction.until - self.state.now) as u32;
        self.state_mut().begin_eviction(job, eviction);
        self.effects.push(Effect::Evict { job, by: eviction.by, grace });
    }

    pub(crate) fn on_claim(&mut self, job: JobId) -> Result<(), Refusal> {
        self.expect(job, "given a claim", "a waiting job", |state| *state == JobState::Waiting)?;
        if !self.state.entries[&job].is_reservation {
            self.state_mut().evictions.add_claim(job);
        }
        Ok(())
    }

    pub(crate) fn on_evicting(&mut self, job: JobId, eviction: Eviction) -> Result<(), Refusal> {
        self.expect(job, "evicted", "a running job", |state| {
            matches!(state, JobState::Running(_))
        })?;
        self.state_mut().begin_eviction(job, eviction);
        Ok(())
    }
}

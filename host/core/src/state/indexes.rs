//! The state's lists and counts of jobs, which follow each job from state to state.

use std::collections::BTreeSet;

use super::entry::{Entries, Entry};
use super::run_log::RunLog;
use super::validate::{ensure, ensure_same};
use crate::collections::{ChangeLog, SortedList};
use crate::jobs::tasks::Arrival;
use crate::{Broken, Invariant, Job, JobId, JobState, Symbol, Time};

/// A job that may have joined the line of its queue, or left it, or moved in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QueueChange {
    pub(crate) job: JobId,
    pub(crate) queue: Symbol,
    pub(crate) is_besteffort: bool,
}

impl QueueChange {
    pub(crate) fn of(entry: &Entry) -> Self {
        Self { job: entry.job.id, queue: entry.queue, is_besteffort: entry.is_besteffort() }
    }
}

/// A job is taken off before its state or its booked time changes, and listed again afterwards.
#[derive(Clone, Debug, Default)]
pub(crate) struct Indexes {
    queued: SortedList<(Arrival, JobId)>,
    begins: SortedList<(Time, JobId)>,
    booked: BTreeSet<(Time, JobId)>,
    reserved: BTreeSet<(Time, JobId)>,
    short_reservations: BTreeSet<JobId>,
    booked_with_roles: BTreeSet<JobId>,
    live_with_roles: usize,
    live_besteffort: usize,
    waiting_reservations: usize,
    waiting_containers: usize,
    waiting_inner: usize,
    /// By the user's symbol.
    live_by_user: Vec<u32>,
    run_log: RunLog,
    queue_log: ChangeLog<QueueChange>,
}

impl Indexes {
    /// The waiting and held jobs, in order of submission.
    pub(crate) fn queued(&self) -> &SortedList<(Arrival, JobId)> {
        &self.queued
    }

    /// Those of them that have a `begin`, by that.
    pub(crate) fn begins(&self) -> &SortedList<(Time, JobId)> {
        &self.begins
    }

    /// The running and reserved jobs, by the end of their walltime.
    pub(crate) fn booked(&self) -> &BTreeSet<(Time, JobId)> {
        &self.booked
    }

    /// The reserved jobs, by the end of their walltime.
    pub(crate) fn reserved(&self) -> &BTreeSet<(Time, JobId)> {
        &self.reserved
    }

    /// The reserved jobs that lost units when the cluster changed.
    pub(crate) fn short_reservations(&self) -> &BTreeSet<JobId> {
        &self.short_reservations
    }

    /// The running and reserved jobs that have a role.
    pub(crate) fn booked_with_roles(&self) -> &BTreeSet<JobId> {
        &self.booked_with_roles
    }

    /// How many jobs that have not ended have a role.
    pub(crate) fn live_with_roles(&self) -> usize {
        self.live_with_roles
    }

    /// How many of those are besteffort.
    pub(crate) fn live_besteffort(&self) -> usize {
        self.live_besteffort
    }

    /// How many waiting jobs ask for a date.
    pub(crate) fn waiting_reservations(&self) -> usize {
        self.waiting_reservations
    }

    /// Whether a container waits, and an inner job does.
    pub(crate) fn has_waiting_container_and_inner(&self) -> bool {
        self.waiting_containers > 0 && self.waiting_inner > 0
    }

    /// How many jobs of a user have not ended.
    pub(crate) fn live_jobs_of(&self, user: Symbol) -> u32 {
        self.live_by_user.get(user.0 as usize).copied().unwrap_or(0)
    }

    pub(crate) fn run_log(&self) -> &RunLog {
        &self.run_log
    }

    /// Lists a job as it now stands, or takes it off.
    pub(super) fn update(&mut self, entry: &Entry, is_listed: bool) {
        let Job { id, state, attributes, .. } = &entry.job;
        match state {
            JobState::Waiting | JobState::Held => {
                self.queued.list((entry.job.arrival(), *id), is_listed);
                if let Some(begin) = attributes.begin {
                    self.begins.list((begin, *id), is_listed);
                }
                self.note_change(entry);
            }
            JobState::Running(booking) => {
                list(&mut self.booked, (booking.end(), *id), is_listed);
                self.run_log.record(entry, is_listed);
            }
            JobState::Reserved(booking) => {
                list(&mut self.booked, (booking.end(), *id), is_listed);
                list(&mut self.reserved, (booking.end(), *id), is_listed);
                self.short_reservations.remove(id);
            }
            JobState::Ended(_) => return,
        }
        let user = entry.user.0 as usize;
        if user >= self.live_by_user.len() {
            self.live_by_user.resize(user + 1, 0);
        }
        let of_user = &mut self.live_by_user[user];
        *of_user = if is_listed { *of_user + 1 } else { *of_user - 1 };
        if let Some(role) = &entry.role {
            count(&mut self.live_with_roles, is_listed);
            if role.is_besteffort {
                count(&mut self.live_besteffort, is_listed);
            }
            if *state == JobState::Waiting && role.container.is_some() {
                count(&mut self.waiting_containers, is_listed);
            }
            if *state == JobState::Waiting && role.inner.is_some() {
                count(&mut self.waiting_inner, is_listed);
            }
            if state.booking().is_some() {
                list(&mut self.booked_with_roles, *id, is_listed);
            }
        }
        if entry.is_reservation && *state == JobState::Waiting {
            count(&mut self.waiting_reservations, is_listed);
        }
    }

    /// Notes that what keeps a job from being planned, or what it asks for, may have changed.
    pub(crate) fn note_change(&mut self, entry: &Entry) {
        self.queue_log.record(self.queued.len(), || QueueChange::of(entry));
    }

    /// As [`ChangeLog::take`].
    pub(super) fn take_changes(&mut self, changes: &mut Vec<QueueChange>) -> bool {
        self.queue_log.take(changes)
    }

    /// Each of these reserved jobs counts as short until it gets another state or booking.
    pub(crate) fn set_short_reservations(&mut self, jobs: BTreeSet<JobId>) {
        self.short_reservations = jobs;
    }

    pub(super) fn validate(&self, entries: &Entries) -> Result<(), Broken> {
        let all = || entries.values();
        let live = || all().filter(|entry| entry.job.state.outcome().is_none());
        let end = |entry: &Entry| Some((entry.job.state.booking()?.end(), entry.job.id));
        let is_reserved = |entry: &&Entry| matches!(entry.job.state, JobState::Reserved(_));

        let jobs = || all().map(|entry| &entry.job);
        let queued = || jobs().filter(|it| matches!(it.state, JobState::Waiting | JobState::Held));
        let arrivals = queued().map(|job| (job.arrival(), job.id));
        ensure_same(Invariant::Queued, &self.queued.iter().copied().collect(), arrivals, |it| {
            it.1
        })?;
        let begins = queued().filter_map(|job| Some((job.attributes.begin?, job.id)));
        ensure_same(Invariant::Queued, &self.begins.iter().copied().collect(), begins, |it| it.1)?;
        ensure_same(Invariant::Booked, &self.booked, all().filter_map(end), |key| key.1)?;
        let reserved = all().filter(is_reserved).filter_map(end);
        ensure_same(Invariant::Reserved, &self.reserved, reserved, |key| key.1)?;
        for job in &self.short_reservations {
            let reserved = entries.get(job).filter(is_reserved);
            ensure(reserved.is_some(), Invariant::Reserved, *job)?;
        }

        let with_roles = || live().filter(|entry| entry.role.is_some());
        let booked = with_roles().filter_map(end).map(|(_, job)| job);
        ensure_same(Invariant::Roles, &self.booked_with_roles, booked, |&job| job)?;
        ensure(self.live_with_roles == with_roles().count(), Invariant::Roles, None)?;
        let besteffort = live().filter(|entry| entry.is_besteffort()).count();
        ensure(self.live_besteffort == besteffort, Invariant::Roles, None)?;
        let waiting =
            || with_roles().filter(|it| it.job.state == JobState::Waiting).map(Entry::role);
        let containers = waiting().filter(|role| role.container.is_some()).count();
        let inner = waiting().filter(|role| role.inner.is_some()).count();
        ensure(
            (self.waiting_containers, self.waiting_inner) == (containers, inner),
            Invariant::Roles,
            None,
        )?;
        let dated = all().filter(|it| it.is_reservation && it.job.state == JobState::Waiting);
        ensure(self.waiting_reservations == dated.count(), Invariant::WaitingReservations, None)?;

        let mut by_user = vec![0; self.live_by_user.len()];
        for entry in live() {
            let user = entry.user.0 as usize;
            ensure(user < by_user.len(), Invariant::UserCounts, entry.job.id)?;
            by_user[user] += 1;
        }
        ensure(self.live_by_user == by_user, Invariant::UserCounts, None)
    }
}

fn list<K: Ord>(index: &mut BTreeSet<K>, key: K, is_listed: bool) {
    let was_changed = if is_listed { index.insert(key) } else { index.remove(&key) };
    debug_assert!(was_changed, "a job is listed once, and taken off under the same key");
}

fn count(count: &mut usize, is_listed: bool) {
    *count = if is_listed { *count + 1 } else { *count - 1 };
}

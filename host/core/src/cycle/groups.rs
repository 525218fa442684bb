//! Sorting the waiting jobs into the groups that are planned one after another.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::faults::pause_cause;
use super::{Draft, Scope};
use crate::board::{Call, Offered};
use crate::line::Line;
use crate::state::entry::Entry;
use crate::state::paused::PausedQueues;
use crate::{Board, JobId, JobState, JobSummary, Policies, Queue, Reason, State, Symbol};

/// Groups are planned in this order: besteffort jobs last, and otherwise by priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub(super) is_besteffort: bool,
    priority: Reverse<i32>,
    pub(super) policy_set: usize,
}

impl Turn {
    pub(super) fn of(Queue { priority, policy_set }: Queue, is_besteffort: bool) -> Self {
        Self { is_besteffort, priority: Reverse(priority), policy_set }
    }

    /// Sorts as turns do, but tells no policy sets apart.
    pub(super) fn urgency(self) -> impl Ord {
        (self.is_besteffort, self.priority)
    }
}

/// Queues that are ordered together, and those of their jobs that could be planned.
#[derive(Default)]
pub(super) struct QueueGroup<'a> {
    pub(super) call: Call,
    pub(super) jobs: Vec<JobSummary>,
    /// Stands in for `jobs` until something needs them listed.
    pub(super) line: Option<&'a mut Arc<Line>>,
    /// New advance reservations, which policies do not see.
    pub(super) reservations: Vec<JobId>,
}

impl QueueGroup<'_> {
    pub(super) fn job_count(&self) -> usize {
        self.line.as_ref().map_or(self.jobs.len(), |line| line.len())
    }

    /// Lists the jobs of its line, if it has one.
    pub(super) fn list_by_arrival(&mut self, state: &State) {
        if let Some(line) = self.line.take() {
            self.jobs = line.by_arrival(state);
        }
    }

    pub(super) fn offered(&self) -> Offered {
        match &self.line {
            Some(line) => Offered::lined(line, &[]),
            None => Offered::listed(&self.jobs),
        }
    }
}

/// The queues that are paused, by an earlier cycle or by this one.
pub(super) struct Pauses(PausedQueues);

impl Pauses {
    /// Those of earlier cycles alone.
    pub(super) fn standing(state: &State) -> Self {
        Self(state.paused.clone())
    }

    pub(super) fn of(state: &State, draft: &Draft) -> Self {
        let mut paused = state.paused.clone();
        for (fault, cause) in
            draft.cycle.faults.iter().filter_map(|fault| Some((fault, pause_cause(fault)?)))
        {
            for queue in fault.queues.iter().filter_map(|queue| state.symbols.find(queue)) {
                paused.pause(queue, Arc::clone(&cause));
            }
        }
        Self(paused)
    }

    /// What keeps a job from being planned at all.
    #[inline]
    pub(super) fn obstacle(&self, state: &State, entry: &Entry) -> Option<Reason> {
        if let Err(Some(misfit)) = entry.idle_match() {
            return Some(Reason::NeverFits(misfit.clone()));
        }
        if entry.job.state == JobState::Held {
            return Some(Reason::Held);
        }
        if state.tree.has_parents && !state.tree.is_leaf(&entry.job.attributes.queue) {
            return Some(Reason::NotALeaf(Arc::clone(state.queue_name(entry.queue))));
        }
        if let Some(cause) = self.0.cause(entry.queue) {
            return Some(Reason::Paused { cause: Arc::clone(cause) });
        }
        if let Some(hindrance) = state.hindrance(entry.job.id) {
            return Some(Reason::Hindered(hindrance.clone()));
        }
        if let Some(retry_pause) = state.retry_pauses.lasting(entry.job.id, state.now) {
            return Some(Reason::RetryPause(retry_pause));
        }
        // A new reservation is accepted or rejected all the same, and only its start is deferred.
        if let Some(reason) = state.deferral(entry)
            && !entry.is_reservation
        {
            return Some(reason);
        }
        let by_others = state.dependencies.obstacle(entry).or_else(|| state.gathering(entry));
        by_others.or_else(|| state.throttling(entry).map(Reason::Throttled))
    }
}

/// The jobs that could be planned and are not booked yet. The others get their reasons.
pub(super) fn groups(
    state: &State,
    policies: &Policies,
    (pauses, board): (&Pauses, &Board),
    draft: &mut Draft,
) -> Vec<(Turn, QueueGroup<'static>)> {
    let (mut groups, mut turns) = (BTreeMap::<_, QueueGroup<'_>>::new(), BTreeMap::new());
    // Neighbours are mostly of one queue, so its group is kept at hand.
    let mut current: Option<(_, &mut QueueGroup<'_>)> = None;
    let mut expected = state.indexes.queued().len();
    for entry in state.queued_entries(draft.scope == Scope::Forecast) {
        if let Some(reason) = pauses.obstacle(state, entry) {
            draft.leave_out(entry.job.id, || reason);
            continue;
        }
        if entry.elastic.is_some()
            || (!state.evictions.claims().is_empty() && board.is_booked(entry.job.id))
        {
            continue;
        }
        let key = (entry.queue, entry.is_besteffort());
        let group = match current {
            Some((known, group)) if known == key => group,
            _ => {
                let turn =
                    *turns.entry(key).or_insert_with(|| enrol(state, policies, key, &mut groups));
                groups.entry(turn).or_default()
            }
        };
        if entry.is_reservation {
            group.reservations.push(entry.job.id);
        } else {
            group.jobs.reserve(std::mem::take(&mut expected));
            group.jobs.push(state.summary_of(entry));
        }
        current = Some((key, group));
    }
    groups.into_iter().collect()
}

/// Adds a queue's besteffort jobs, or its others, to the group whose turn they have.
fn enrol(
    state: &State,
    policies: &Policies,
    (queue, is_besteffort): (Symbol, bool),
    groups: &mut BTreeMap<Turn, QueueGroup<'_>>,
) -> Turn {
    let turn = Turn::of(policies.queue(state.queue_name(queue)), is_besteffort);
    let call = &mut groups.entry(turn).or_default().call;
    call.queues.push(queue);
    call.is_besteffort = is_besteffort;
    turn
}

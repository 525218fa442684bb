//! One cycle: judge dependencies, then order and place each group of queues, then start what is due.

mod judge;
mod observe;
mod order;
mod place;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::state::Entry;
use crate::{
    Board, Booking, Brief, Effect, FOREVER, Failure, Fault, Hook, JobId, JobState, Notes, Outcome,
    Policies, Reason, Recovery, Scheduler, State, Symbol, Time,
};

/// How much of a plan is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only which jobs start now. Policies may stop early, and no reasons are collected.
    Starts,
    /// A booking or a reason for every waiting job.
    Forecast,
}

/// A waiting job's place in a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    /// The job.
    pub job: JobId,
    /// When and where it runs, unless the next cycle decides otherwise.
    pub booking: Booking,
}

/// A waiting job with no place in a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unplanned {
    /// The job.
    pub job: JobId,
    /// Why.
    pub reason: Reason,
}

/// How the jobs of one group of queues were sorted, and by whom they were placed.
#[derive(Clone, Debug, Default)]
pub struct Ranking {
    /// The jobs with their scores, first to last.
    pub jobs: Vec<(JobId, f64)>,
    /// How many of the first are there because they have waited past the limit.
    pub overdue: usize,
    /// The policies that decided, which are the fallbacks where the chosen ones failed.
    pub deciders: Vec<(Hook, Arc<str>)>,
}

/// What a cycle decided.
#[derive(Clone, Debug, Default)]
pub struct Cycle {
    /// The cycle's time.
    pub now: Time,
    /// The waiting jobs that were booked.
    pub placements: Vec<Placement>,
    /// The others, in a [forecast](Scope::Forecast).
    pub unplanned: Vec<Unplanned>,
    /// One for each group of queues, highest first, in a forecast.
    pub rankings: Vec<Ranking>,
    /// The policy calls that failed.
    pub faults: Vec<Fault>,
    /// What the calls that succeeded left behind.
    pub notes: Notes,
}

/// Queues that are ordered together, and those of their jobs that could be planned.
#[derive(Default)]
struct QueueGroup {
    queues: Vec<Symbol>,
    jobs: Vec<Brief>,
}

/// A cycle in the making.
struct Draft {
    cycle: Cycle,
    scope: Scope,
}

impl Draft {
    fn leave_out(&mut self, job: JobId, reason: impl FnOnce() -> Reason) {
        if self.scope == Scope::Forecast {
            self.cycle.unplanned.push(Unplanned { job, reason: reason() });
        }
    }

    fn report(
        &mut self,
        state: &State,
        queues: &[Symbol],
        (hook, policy): (Hook, &Arc<str>),
        failure: Failure,
        recovery: Recovery,
    ) {
        let mut queues: Vec<_> =
            queues.iter().map(|&queue| Arc::clone(state.queue_name(queue))).collect();
        queues.sort();
        queues.dedup();
        self.cycle.faults.push(Fault {
            queues,
            hook,
            policy: Arc::clone(policy),
            failure,
            recovery,
        });
    }

    /// Adds a policy to those that decided for the current group.
    fn credit(&mut self, hook: Hook, policy: &Arc<str>) {
        self.cycle
            .rankings
            .last_mut()
            .into_iter()
            .for_each(|ranking| ranking.deciders.push((hook, Arc::clone(policy))));
    }

    /// Why the queues of the last fault go unplanned.
    fn reason_of_fault(&self) -> Reason {
        self.cycle
            .faults
            .last()
            .and_then(pause_cause)
            .map_or(Reason::NoPolicy, |cause| Reason::Paused { cause })
    }
}

fn pause_cause(Fault { hook, policy, recovery, .. }: &Fault) -> Option<Arc<str>> {
    (*recovery == Recovery::Paused).then(|| format!("its {hook} policy `{policy}` failed").into())
}

impl Scheduler {
    /// Plans the waiting jobs afresh. Nothing starts, is paused or is noted until the cycle is
    /// [committed](Self::commit); but jobs whose dependencies can never be met are cancelled.
    pub fn cycle(&mut self, now: Time, policies: &mut Policies, scope: Scope) -> Cycle {
        let state = self.state_mut();
        (state.now, state.cycles) = (now, state.cycles + 1);
        state.ledger.group_queues(policies);
        let mut draft = Draft { cycle: Cycle { now, ..Cycle::default() }, scope };
        self.observe(policies, &mut draft);
        self.judge(policies, &mut draft);

        let state = &self.state;
        let groups = groups(state, policies, &mut draft);
        if groups.is_empty() {
            return draft.cycle;
        }
        let mut board =
            Board::new(Arc::clone(state), scope, self.workspace.take().unwrap_or_default());
        for ((_, set), mut group) in groups {
            let set = &mut policies.sets[set];
            draft.cycle.rankings.extend((scope == Scope::Forecast).then(Ranking::default));
            if order::sort(state, set, &mut group, &mut draft).is_some() {
                board = place::plan(state, set, &group, board, &mut draft);
            } else {
                let reason = draft.reason_of_fault();
                group.jobs.iter().for_each(|job| draft.leave_out(job.id, || reason.clone()));
            }
        }
        let (placements, workspace) = board.finish();
        self.workspace = Some(workspace);
        Cycle { placements, ..draft.cycle }
    }

    /// Does only the part of a cycle that judges dependencies.
    pub fn judge_dependencies(&mut self, policies: &mut Policies) -> Notes {
        let mut draft = Draft { cycle: Cycle::default(), scope: Scope::Starts };
        self.judge(policies, &mut draft);
        draft.cycle.notes
    }

    /// Starts what the cycle booked for its own time, and says when the next one is due.
    ///
    /// # Panics
    /// May panic if any event was applied since the cycle was planned.
    pub fn commit(&mut self, cycle: &Cycle) {
        let now = cycle.now;
        self.store(cycle.notes.writes.clone());
        for (fault, cause) in
            cycle.faults.iter().filter_map(|fault| Some((fault, pause_cause(fault)?)))
        {
            let state = self.state_mut();
            state.paused.extend(
                fault.queues.iter().map(|queue| (state.symbols.intern(queue), Arc::clone(&cause))),
            );
        }
        let unjudged = self.state.gates.unjudged().len();
        for Placement { job, booking } in
            cycle.placements.iter().filter(|placement| placement.booking.start == now)
        {
            self.start(*job, booking.clone());
        }
        let next_reservation = self.start_reservations(now);

        let state = &self.state;
        let starts = cycle.placements.iter().map(|placement| placement.booking.start);
        let outage_ends = state.outages.iter().map(|outage| outage.window.end);
        let retry = cycle.faults.iter().any(|fault| {
            matches!(fault.recovery, Recovery::NothingReleased | Recovery::NothingPlanned)
        });
        let wishes = starts
            .chain(outage_ends)
            .chain(retry.then_some(now + 1))
            .filter(|_| !state.queued.is_empty());
        let wake_at =
            wishes.chain(next_reservation).filter(|&time| now < time && time < FOREVER).min();
        // A start is news to the jobs that depend on it, and may release them at once.
        let has_news = state.gates.unjudged().len() > unjudged;
        self.effects.extend(has_news.then_some(now).or(wake_at).map(Effect::WakeAt));
    }

    /// Starts the reservations that are due and whose units are clear; returns when to look again.
    fn start_reservations(&mut self, now: Time) -> Option<Time> {
        let reserved = self.state.booked().filter_map(|job| match &job.state {
            JobState::Reserved(booking) => Some((job.id, booking.clone())),
            _ => None,
        });
        let mut next = None;
        for (job, booking) in reserved.collect::<Vec<_>>() {
            if booking.end() <= now {
                self.end(job, Outcome::Cancelled.into(), Some(Reason::Unavailable));
            } else if now < booking.start || self.state.in_use().overlaps(&booking.units) {
                let due = if now < booking.start { booking.start } else { now + 1 };
                next = Some(next.map_or(due, |next: Time| next.min(due)));
            } else {
                // A late start shortens the walltime, so that whatever is planned behind it stays put.
                self.start(
                    job,
                    Booking { start: now, walltime: (booking.end() - now) as u32, ..booking },
                );
            }
        }
        next
    }
}

/// The jobs that could be planned, by priority and policy set. The others get their reasons.
fn groups(
    state: &State,
    policies: &Policies,
    draft: &mut Draft,
) -> BTreeMap<(Reverse<i32>, usize), QueueGroup> {
    let mut paused = state.paused.clone();
    for (fault, cause) in
        draft.cycle.faults.iter().filter_map(|fault| Some((fault, pause_cause(fault)?)))
    {
        paused.extend(
            fault
                .queues
                .iter()
                .filter_map(|queue| Some((state.symbols.find(queue)?, Arc::clone(&cause)))),
        );
    }
    let (mut groups, mut keys) = (BTreeMap::<_, QueueGroup>::new(), BTreeMap::new());
    for entry in state.queued.iter().map(|(_, id)| &state.entries[id]) {
        if let Some(reason) = obstacle(state, entry, &paused) {
            draft.leave_out(entry.job.id, || reason);
            continue;
        }
        let key = *keys.entry(entry.queue).or_insert_with(|| {
            let queue = policies.queue(state.queue_name(entry.queue));
            let key = (Reverse(queue.priority), queue.policy_set);
            groups.entry(key).or_default().queues.push(entry.queue);
            key
        });
        groups.entry(key).or_default().jobs.push(state.brief_of(entry));
    }
    groups
}

/// What keeps a job from being shown to the policies at all.
fn obstacle(state: &State, entry: &Entry, paused: &BTreeMap<Symbol, Arc<str>>) -> Option<Reason> {
    if let Err(Some(misfit)) = entry.idle_match() {
        return Some(Reason::NeverFits(misfit.clone()));
    }
    if entry.job.state == JobState::Held {
        return Some(Reason::Held);
    }
    if let Some(cause) = paused.get(&entry.queue) {
        return Some(Reason::Paused { cause: Arc::clone(cause) });
    }
    Some(state.gate(entry)?.blocker()?.reason())
}

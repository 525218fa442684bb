//! Acting on a cycle: what is reserved, evicted and started, and when the next cycle is due.

use std::sync::Arc;

use super::faults::pause_cause;
use super::floor::Floor;
use super::{Cycle, Placement, Unplanned};
use crate::{Effect, EvictedBy, Eviction, FOREVER, JobState, Outcome, Recovery, Scheduler, Time};

impl Scheduler {
    /// Starts what the cycle booked for its own time, and says when the next one is due.
    ///
    /// # Panics
    /// May panic if any event was applied since the cycle was planned.
    pub fn commit(&mut self, cycle: &Cycle) {
        let (now, unjudged) = (cycle.now, self.state.dependencies.unjudged().len());
        self.record(cycle);
        if cycle.is_interrupted {
            return self.effects.push(Effect::WakeAt(now));
        }
        self.settle_elastic(cycle);
        for (&job, &eviction) in &cycle.evictions {
            self.evict(job, eviction);
        }
        // A cycle that evicts starts nothing: the next one binds what is being freed first.
        let mut has_news = !cycle.evictions.is_empty() || !cycle.rejected.is_empty();
        let (mut next_reservation, started) = (None, self.effects.len());
        if cycle.evictions.is_empty() {
            next_reservation = self.start_reservations(now);
            for replacement in &cycle.replacements {
                self.replace(replacement);
            }
            self.start_due(cycle);
            // A container that has just started has room that policies may not have looked at.
            has_news |= self.effects[started..].iter().any(|effect| {
                matches!(effect, Effect::Start(job, _) if self.state.entries[job].role().container.is_some())
            }) && !self.state.indexes.queued().is_empty();
            // The last placeholder lets its gang's tasks start, and a task may leave some of one over.
            has_news |= !self.state.gangs.is_empty() && self.effects[started..].iter().any(|effect| {
                matches!(effect, Effect::Start(job, _) if self.state.entries[job].job.is_placeholder())
            }) || !cycle.replacements.is_empty();
            // Each start makes room within `queue_depth` for a job that was left out.
            has_news |= cycle.was_cut
                && self.effects[started..].iter().any(|it| matches!(it, Effect::Start(..)));
            self.evict_strays();
        }

        let has_started = self.effects[started..].iter().any(|it| matches!(it, Effect::Start(..)));
        let wake_at = self.next_cycle(cycle, next_reservation, has_started);
        // A start is news to the jobs that depend on it, and may release them at once.
        has_news |= self.state.dependencies.unjudged().len() > unjudged;
        if has_news {
            self.effects.push(Effect::WakeAt(now));
        } else if let Some(time) = wake_at {
            self.effects.push(Effect::WakeAt(time));
        }
    }

    /// When time alone may change the plan.
    fn next_cycle(
        &mut self,
        cycle: &Cycle,
        next_reservation: Option<Time>,
        has_started: bool,
    ) -> Option<Time> {
        let (state, now) = (&self.state, cycle.now);
        // A deferred reservation is in no queue, but waits for the same things.
        let has_queue = !state.indexes.queued().is_empty() || !state.deferrals.is_empty();
        let starts = cycle.placements.iter().map(|placement| placement.booking.start);
        let outage_ends = state.outages.iter().map(|outage| outage.window.end);
        let retry = cycle.faults.iter().any(|fault| {
            matches!(
                fault.recovery,
                Recovery::NothingReleased | Recovery::NothingPlanned | Recovery::AllDeferred
            ) && fault.offenders.is_empty()
        });
        let new_rules = state.quotas.period(now).until;
        let rejudging = state.dependencies.due_at().filter(|_| has_queue);
        let asked = cycle.notes.wake_at.into_iter().chain(rejudging).min();
        let is_to_come = |time: &Time| now < *time && *time < FOREVER;
        let first =
            |times: &[Option<Time>]| times.iter().flatten().copied().filter(is_to_come).min();
        let for_the_queue = [
            starts.chain(outage_ends).filter(is_to_come).min(),
            retry.then_some(now + 1),
            Some(new_rules),
            state.facts.next_expiry().map(|&(expiry, _)| expiry),
        ];
        first(&[
            first(&for_the_queue).filter(|_| has_queue),
            next_reservation,
            state.next_gang_deadline(),
            state.next_retry_pause_end(),
            cycle.wake_at,
            self.wake_ups.grant(asked, now, has_started),
        ])
    }

    /// Keeps what the cycle noted, paused, reserved and rejected.
    fn record(&mut self, cycle: &Cycle) {
        self.store(cycle.notes.writes.clone());
        for (fault, cause) in
            cycle.faults.iter().filter_map(|fault| Some((fault, pause_cause(fault)?)))
        {
            let state = self.state_mut();
            for queue in &fault.queues {
                state.paused.pause(state.symbols.intern(queue), Arc::clone(&cause));
            }
        }
        let needy = cycle.evictions.values().filter_map(|eviction| eviction.by.job());
        let mut needy = Vec::from_iter(needy.filter(|&job| self.state.job(job).is_some()));
        needy.sort();
        needy.dedup();
        for job in needy {
            self.state_mut().evictions.count_round(job);
        }
        for job in &cycle.lapsed_claims {
            self.state_mut().evictions.drop_claim(*job);
        }
        for Unplanned { job, reason } in &cycle.rejected {
            self.end(*job, Outcome::Cancelled.into(), Some(reason.clone()));
        }
        if self.state.indexes.waiting_reservations() > 0 {
            for Placement { job, booking } in &cycle.placements {
                if self.state.entries[job].is_reservation {
                    self.state_mut().set_state(*job, JobState::Reserved(booking.clone()));
                    self.effects.push(Effect::Reserved(*job, booking.clone()));
                }
            }
        }
    }

    /// An inner job starts after its containers, however deep they nest.
    fn start_due(&mut self, cycle: &Cycle) {
        let is_due = |placement: &&Placement| {
            placement.booking.start == cycle.now
                && !self.state.entries[&placement.job].is_reservation
        };
        let mut due: Vec<&Placement> = cycle.placements.iter().filter(is_due).collect();
        while !due.is_empty() {
            let floor = Floor::of(&self.state);
            let is_clear = |Placement { job, booking }: &&Placement| {
                floor.is_clear(&self.state.entries[job], &booking.units)
            };
            let (clear, blocked): (Vec<_>, Vec<_>) = due.into_iter().partition(is_clear);
            due = if clear.is_empty() { Vec::new() } else { blocked };
            for Placement { job, booking } in clear {
                self.start(*job, booking.clone());
            }
        }
    }

    fn evict_strays(&mut self) {
        let state = &self.state;
        if state.indexes.booked_with_roles().is_empty() {
            return;
        }
        let strays = state.strays().into_iter().map(|(entry, _)| &entry.job);
        let strays = strays.filter(|job| !state.evictions.is_leaving(&job.id));
        for job in strays.map(|job| job.id).collect::<Vec<_>>() {
            self.evict(job, Eviction { by: EvictedBy::Container, until: self.state.now });
        }
    }
}

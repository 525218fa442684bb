//! How a policy has fared in each queue, and when it is set aside there.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Cause, Failure, Seconds, State, Symbol, Time};

/// When a policy that keeps failing is set aside, so that it stops costing its time limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    /// How many failures in a row set it aside.
    pub after_failures: u32,
    /// For how long at first. Each further failure doubles it.
    pub first: Seconds,
    /// For how long at most.
    pub longest: Seconds,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { after_failures: 3, first: 10, longest: 3600 }
    }
}

impl Backoff {
    /// The end of a wait that begins now, and has been doubled this often.
    pub(super) fn until(&self, now: Time, doublings: u32) -> Time {
        now + (Time::from(self.first) << doublings.min(30)).min(self.longest.into())
    }

    /// The end of the wait that follows this many failures, if they are enough for one.
    pub(super) fn after(&self, now: Time, failures: u32) -> Option<Time> {
        failures.checked_sub(self.after_failures).map(|doublings| self.until(now, doublings))
    }
}

/// A run of failures in one queue.
#[derive(Default)]
struct Streak {
    failures: u32,
    set_aside_until: Option<Time>,
    /// The cycle of the last failure.
    failed_in: u64,
    /// The first cycle since then with a success. Another call of that cycle may still fail, so the
    /// streak is over only once the cycle is.
    passed_in: Option<u64>,
}

/// A policy's recent failures, by the name of the queue.
#[derive(Default)]
pub struct Health(BTreeMap<Arc<str>, Streak>);

impl Health {
    /// The queues in which it is set aside, each with the time at which it is tried again.
    pub fn set_aside(&self) -> impl Iterator<Item = (&Arc<str>, Time)> {
        self.0.iter().filter_map(|(queue, streak)| Some((queue, streak.set_aside_until?)))
    }

    /// Whether its last word in this queue was a failure.
    pub(super) fn is_failing(&self, queue: &str) -> bool {
        self.0.get(queue).is_some_and(|streak| streak.passed_in.is_none())
    }

    /// Fails if the policy is set aside in all of the queues.
    pub(super) fn check(&self, state: &State, queues: &[Symbol]) -> Result<(), Failure> {
        if self.0.is_empty() {
            return Ok(());
        }
        let failures = |&queue: &Symbol| {
            let streak = self.0.get(state.queue_name(queue))?;
            (state.now < streak.set_aside_until?).then_some(streak.failures)
        };
        match queues.iter().map(failures).min().flatten() {
            None => Ok(()),
            Some(failures) => Err(Failure::new(
                Cause::SetAside,
                format!("is set aside after {failures} failures in a row"),
            )),
        }
    }

    pub(super) fn note_success(&mut self, state: &State, queues: &[Symbol]) {
        if self.0.is_empty() {
            return;
        }
        for &queue in queues {
            let streak = self.0.get_mut(state.queue_name(queue));
            if let Some(streak) = streak.filter(|streak| streak.failed_in != state.cycles) {
                streak.set_aside_until = None;
                streak.passed_in.get_or_insert(state.cycles);
            }
        }
        self.0.retain(|_, streak| streak.passed_in.is_none_or(|cycle| cycle == state.cycles));
    }

    /// No queue is among the `queues` twice.
    pub(super) fn note_failure(&mut self, state: &State, queues: &[Symbol], backoff: &Backoff) {
        for &queue in queues {
            let streak = self.0.entry(Arc::clone(state.queue_name(queue))).or_default();
            if streak.passed_in.take().is_some_and(|cycle| cycle != state.cycles) {
                streak.failures = 0;
            }
            streak.failures = streak.failures.saturating_add(1);
            streak.failed_in = state.cycles;
            streak.set_aside_until = backoff.after(state.now, streak.failures);
        }
    }
}

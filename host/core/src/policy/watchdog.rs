//! Noticing that a `place` policy leaves the cluster idle for no reason.

use crate::{Cause, Failure, State, Time};

/// For how long it may.
const IDLE_MAX: Time = 300;

/// Watches one `place` policy.
#[derive(Debug, Default)]
pub struct Watchdog {
    /// Since when every cycle has found it idle, and the last of those cycles.
    idle: Option<(Time, u64)>,
    /// Once it has stalled it gets no second five minutes, until it books a job or says why not.
    has_stalled: bool,
}

impl Watchdog {
    fn idle_since(&self, state: &State) -> Option<Time> {
        let (since, cycle) = self.idle?;
        (cycle + 1 >= state.cycles).then_some(since.min(state.now))
    }

    /// When the policy is to be judged, if this cycle has found it idle.
    pub(crate) fn deadline(&self, state: &State) -> Option<Time> {
        let (since, cycle) = self.idle?;
        (cycle == state.cycles).then_some(since + IDLE_MAX)
    }

    /// Whether a call that books nothing would be a fault.
    pub(crate) fn is_due(&self, state: &State) -> bool {
        self.has_stalled
            || self.idle_since(state).is_some_and(|since| state.now >= since + IDLE_MAX)
    }

    /// The policy has booked a job, or has given a reason.
    pub(crate) fn note_activity(&mut self) {
        *self = Self::default();
    }

    /// It has done neither, though a job could start. `is_cluster_idle` if nothing runs and nothing
    /// is booked ahead.
    pub(crate) fn note_silence(
        &mut self,
        state: &State,
        is_cluster_idle: bool,
    ) -> Result<(), Failure> {
        if self.has_stalled || (is_cluster_idle && self.is_due(state)) {
            self.has_stalled = true;
            let message = format!(
                "started nothing on an idle cluster for {} minutes, and gave no reason",
                IDLE_MAX / 60
            );
            return Err(Failure::new(Cause::Stalled, message));
        }
        let since = self.idle_since(state).unwrap_or(state.now);
        self.idle = is_cluster_idle.then_some((since, state.cycles));
        Ok(())
    }

    /// Whether [`Self::note_silence`] could come to anything, which is cheaper to ask than whether a
    /// job could start.
    pub(crate) fn cares(&self, is_cluster_idle: bool) -> bool {
        is_cluster_idle || self.has_stalled
    }
}

//! Calling the hook that no made-up job is sure to reach in a cycle.

use super::evictor::Evictor;
use super::victims::Holder;
use super::{Cycle, Draft, Scope};
use crate::{Fault, JobId, JobState, Policies, Scheduler};

impl Scheduler {
    /// Has the `preempt` policy of a job's queue rank the running jobs for it, and evicts nobody.
    /// Returns the faults. The policy is only called if at least two jobs run.
    pub fn probe_preempt(&self, policies: &mut Policies, needy: JobId) -> Vec<Fault> {
        let state = &self.state;
        let Some(needy) = state.entries.get(&needy) else { return Vec::new() };
        let mut candidates = Vec::from_iter(state.booked().filter_map(|job| match &job.state {
            JobState::Running(booking) => {
                Some(Holder { entry: &state.entries[&job.id], units: &booking.units })
            }
            _ => None,
        }));
        let cycle = Cycle { now: state.now, ..Cycle::default() };
        let mut draft = Draft { cycle, scope: Scope::Starts };
        Evictor { state, policies, draft: &mut draft }.rank(
            needy.queue,
            Some(needy),
            &mut candidates,
        );
        draft.cycle.faults
    }
}

//! Telling the `observe` policies which jobs have ended since the last cycle.

use std::collections::BTreeMap;

use super::Draft;
use crate::{Hook, Observation, Policies, Recovery, Scheduler};

impl Scheduler {
    /// Their notes are stored at once, so that the rest of the cycle can use them.
    pub(super) fn observe(&mut self, policies: &mut Policies, draft: &mut Draft) {
        let mut by_set = BTreeMap::<usize, Vec<Observation>>::new();
        for observation in std::mem::take(&mut self.unobserved) {
            let set = policies.queue(self.state.queue_name(observation.job.queue)).policy_set;
            if !policies.sets[set].observers.is_empty() {
                by_set.entry(set).or_default().push(observation);
            }
        }
        for (set, observations) in by_set {
            for instance in &mut policies.sets[set].observers {
                let state = &self.state;
                match instance.ask(state.now, |policy| policy.ended(state, &observations)) {
                    Ok(((), notes)) => self.store(notes.writes),
                    Err(failure) => {
                        let queues: Vec<_> =
                            observations.iter().map(|observation| observation.job.queue).collect();
                        draft.report(
                            state,
                            &queues,
                            (Hook::Observe, instance.name()),
                            failure,
                            Recovery::NothingLearned,
                        );
                    }
                }
            }
        }
    }
}

//! Telling the `observe` policies which jobs have ended since the last cycle.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Draft;
use crate::policy::instance::Partial;
use crate::policy::subject::queues_of;
use crate::{Cause, Hook, Observation, Observe, Policies, PolicyInstance, Recovery, Scheduler};

impl Scheduler {
    /// Their notes are stored at once, so that the rest of the cycle can use them.
    pub(super) fn observe(&mut self, policies: &mut Policies, draft: &mut Draft) {
        if self.unheard.is_empty() && policies.sets.iter().all(|set| set.observers.is_empty()) {
            return self.unobserved.clear();
        }
        let mut unheard = std::mem::take(&mut self.unheard);
        let mut by_set = BTreeMap::<usize, Vec<Observation>>::from_iter(
            unheard.keys().map(|&(set, _)| (set, Vec::new())),
        );
        for observation in std::mem::take(&mut self.unobserved) {
            let set = policies.queue(self.state.queue_name(observation.job.queue)).policy_set;
            if !policies.sets[set].observers.is_empty() {
                by_set.entry(set).or_default().push(observation);
            }
        }
        for (set, news) in by_set {
            // A swap may have come since the interruption.
            for instance in policies.sets.get_mut(set).into_iter().flat_map(|it| &mut it.observers)
            {
                let key = (set, Arc::clone(instance.name()));
                let mut observations = unheard.remove(&key).unwrap_or_default();
                observations.extend(&news);
                if !observations.is_empty() && !self.tell(instance, &observations, draft) {
                    self.unheard.insert(key, observations);
                }
            }
        }
    }

    /// Returns `false` if the call was interrupted, and is to be made again.
    fn tell(
        &mut self,
        instance: &mut PolicyInstance<dyn Observe>,
        observations: &[Observation],
        draft: &mut Draft,
    ) -> bool {
        let (state, recovery) = (&self.state, Recovery::NothingLearned);
        let queues = queues_of(state, observations);
        let heard =
            instance.decide(state, &queues, observations, |it, runs, _| it.ended(state, runs));
        let policy = (Hook::Observe, instance.name());
        match heard {
            Ok(Partial { answer, withheld }) => {
                draft.report_withheld(state, policy, withheld, recovery);
                self.store(answer.unwrap_or_default().1.writes);
                true
            }
            Err(failure) => {
                let is_over = failure.cause != Cause::Interrupted;
                draft.report(state, &queues, policy, failure, recovery);
                is_over
            }
        }
    }
}

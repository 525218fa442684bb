//! Asking the `preempt` policy who should go first.

use std::sync::Arc;

use super::Draft;
use super::fallback::{Choice, Question};
use crate::policy::check_scores;
use crate::policy::instance::Partial;
use crate::policy::withheld::Withheld;
use crate::{
    Answer, Hook, JobSummary, OnFailure, PolicySet, Preempt, Purpose, Recovery, State, Symbol,
};

pub(super) struct VictimRanking<'a> {
    pub(super) state: &'a Arc<State>,
    /// The queue whose policy decides.
    pub(super) queue: Symbol,
    /// The needy job, if there is one, and then the candidates. Any of them may break the policy.
    pub(super) jobs: &'a [JobSummary],
    pub(super) has_needy: bool,
}

impl VictimRanking<'_> {
    /// One score for each candidate, or `None` if nobody gave any.
    pub(super) fn ask(&self, set: &mut PolicySet, draft: &mut Draft) -> Option<Vec<f64>> {
        let (state, queues) = (self.state, &[self.queue]);
        let question = Question {
            last_resort: Recovery::Unranked,
            repeated_for: Some(Arc::clone(set.preempt.name())),
            ..Question::new(Hook::Preempt, queues, set.on_failure, set.preempt_fallback.name())
        };
        let (Partial { answer, withheld }, _) =
            draft.ask(state, question, |choice| match choice {
                Choice::Configured => (set.preempt)
                    .decide(state, queues, self.jobs, |policy, jobs, purpose| match jobs {
                        // Every candidate is withheld.
                        [only] if purpose == Purpose::Decision && self.is_needy(only) => {
                            Ok(Default::default())
                        }
                        _ => self.score(policy, jobs),
                    })
                    .map_err(|failure| (Arc::clone(set.preempt.name()), failure)),
                Choice::Fallback => (set.preempt_fallback)
                    .ask(state, queues, |policy| self.score(policy, self.jobs))
                    .map(|answer| Partial { answer: Some(answer), withheld: Withheld::default() })
                    .map_err(|failure| (Arc::clone(set.preempt_fallback.name()), failure)),
            })?;
        let has_ranked_none = answer.as_ref().is_none_or(|(scores, _)| scores.is_empty());
        if (self.has_needy && withheld.contains(0))
            || (has_ranked_none && set.on_failure == OnFailure::Fallback)
        {
            return self.without_the_policy(set, withheld, draft);
        }
        let (mut scores, notes) = answer.unwrap_or_default();
        draft.cycle.notes.append(notes);
        if !withheld.is_empty() {
            // Otherwise breaking the policy would be a way to be spared.
            let needy = usize::from(self.has_needy);
            scores.splice(..0, std::iter::repeat_n(0.0, needy));
            scores = withheld.merge(scores, std::iter::repeat(f64::INFINITY)).split_off(needy);
            let policy = (Hook::Preempt, set.preempt.name());
            draft.report_withheld(state, policy, withheld, Recovery::RankedFirst);
        }
        Some(scores)
    }

    /// The needy job itself breaks the policy, or every candidate does.
    fn without_the_policy(
        &self,
        set: &mut PolicySet,
        withheld: Withheld,
        draft: &mut Draft,
    ) -> Option<Vec<f64>> {
        let (policy, fallback) = ((Hook::Preempt, set.preempt.name()), &mut set.preempt_fallback);
        if set.on_failure == OnFailure::Pause {
            draft.report_withheld(self.state, policy, withheld, Recovery::Unranked);
            return None;
        }
        let recovery = Recovery::Fallback(Arc::clone(fallback.name()));
        draft.report_withheld(self.state, policy, withheld, recovery);
        let answer = fallback.call(|policy| self.score(policy, self.jobs));
        let (queues, policy) = (&[self.queue], (Hook::Preempt, fallback.name()));
        let report =
            |failure| draft.report(self.state, queues, policy, failure, Recovery::Unranked);
        Some(answer.map_err(report).ok()?.0)
    }

    fn is_needy(&self, job: &JobSummary) -> bool {
        self.has_needy && job.id == self.jobs[0].id
    }

    /// Asks about some of the jobs. The needy job alone is shown a candidate, since a policy may look
    /// at it only beside one; but not a candidate that would fail by itself.
    fn score(&self, policy: &mut dyn Preempt, jobs: &[JobSummary]) -> Answer<Vec<f64>> {
        let (needy, mut candidates) = match jobs.split_first() {
            Some((first, rest)) if self.is_needy(first) => (Some(first), rest),
            _ => (None, jobs),
        };
        if needy.is_some() && candidates.is_empty() {
            let witness = &self.jobs[self.jobs.len() - 1..];
            match self.score(policy, witness) {
                Ok(_) => candidates = witness,
                Err(_) => policy.discard(),
            }
        }
        let (scores, notes) = policy.rank_victims(self.state, needy, candidates)?;
        check_scores(&scores, candidates.len(), "jobs").map(|()| (scores, notes))
    }
}

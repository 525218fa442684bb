//! Putting changed dependencies to the `depend` policies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Draft;
use crate::dependencies::sets::LinkId;
use crate::policy::check_length;
use crate::{
    Edge, Hook, JobId, JobState, OnFailure, Outcome, Policies, PolicySet, Reason, Recovery,
    Scheduler, State, Verdict,
};

impl Scheduler {
    /// Goes on until no verdict is missing, since each cancellation changes the links behind it.
    pub(super) fn judge(&mut self, policies: &mut Policies, draft: &mut Draft) {
        let mut failed = BTreeSet::new();
        loop {
            let (state, mut by_set) = (&self.state, BTreeMap::<usize, Vec<LinkId>>::new());
            for link in state.dependencies.unjudged() {
                let queue = state.dependencies.get(link.0).queue;
                let policy_set = policies.queue(state.queue_name(queue)).policy_set;
                if !failed.contains(&policy_set) && !state.paused.contains(queue) {
                    by_set.entry(policy_set).or_default().push(link);
                }
            }
            if by_set.is_empty() {
                return;
            }
            for (policy_set, links) in by_set {
                if self.judge_links(&mut policies.sets[policy_set], &links, draft).is_none() {
                    failed.insert(policy_set);
                }
            }
        }
    }

    fn judge_links(
        &mut self,
        policy_set: &mut PolicySet,
        links: &[LinkId],
        draft: &mut Draft,
    ) -> Option<()> {
        let state = &self.state;
        let edges: Vec<Edge> = links.iter().map(|&link| edge(state, link)).collect();
        let answer = policy_set.depend.ask(state.now, |policy| {
            let (verdicts, notes) = policy.judge(state, &edges)?;
            check_length(verdicts.len(), "verdicts", edges.len(), "edges")
                .map(|()| (verdicts, notes))
        });
        let on_failure = |failure| {
            let queues: Vec<_> =
                links.iter().map(|&(set, _)| state.dependencies.get(set).queue).collect();
            let recovery = if policy_set.on_failure == OnFailure::Pause {
                Recovery::Paused
            } else {
                Recovery::NothingReleased
            };
            draft.report(
                state,
                &queues,
                (Hook::Depend, policy_set.depend.name()),
                failure,
                recovery,
            );
        };
        let (verdicts, notes) = answer.map_err(on_failure).ok()?;
        draft.cycle.notes.append(notes);
        // Every verdict is recorded before any cancellation can make one stale.
        for (&link, &verdict) in links.iter().zip(&verdicts) {
            self.state_mut().dependencies.judge(link, verdict);
        }
        let mut hopeless = BTreeMap::new();
        for ((&(set, _), edge), verdict) in links.iter().zip(edges).zip(verdicts) {
            if verdict == Verdict::Never && self.state.dependencies.get(set).is_hopeless() {
                hopeless.entry(set).or_insert(edge);
            }
        }
        for (set, edge) in hopeless {
            let state = &self.state;
            let is_queued = |id: &JobId| {
                matches!(
                    state.entries[id].job.state,
                    JobState::Waiting | JobState::Held | JobState::Reserved(_)
                )
            };
            for job in state
                .dependencies
                .get(set)
                .jobs
                .iter()
                .copied()
                .filter(is_queued)
                .collect::<Vec<_>>()
            {
                let reason = Reason::Blocked {
                    on: edge.on,
                    kind: Arc::clone(&edge.kind),
                    upstream: edge.upstream,
                };
                draft.leave_out(job, || reason.clone());
                self.end(job, Outcome::Cancelled.into(), Some(reason));
            }
        }
        Some(())
    }
}

fn edge(state: &State, (set, index): LinkId) -> Edge {
    let set = state.dependencies.get(set);
    let link = &set.links[index];
    Edge {
        job: *set.jobs.first().expect("a set lives as long as its jobs"),
        on: link.on,
        kind: Arc::clone(&link.kind),
        upstream: link.upstream.expect("only links to known jobs are judged"),
    }
}

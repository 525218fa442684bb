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
            for link in state.gates.unjudged() {
                let queue = state.gates.get(link.0).queue;
                let set = policies.queue(state.queue_name(queue)).policy_set;
                if !failed.contains(&set) && !state.paused.contains_key(&queue) {
                    by_set.entry(set).or_default().push(link);
                }
            }
            if by_set.is_empty() {
                return;
            }
            for (set, links) in by_set {
                if self.judge_links(&mut policies.sets[set], &links, draft).is_none() {
                    failed.insert(set);
                }
            }
        }
    }

    fn judge_links(
        &mut self,
        set: &mut PolicySet,
        links: &[LinkId],
        draft: &mut Draft,
    ) -> Option<()> {
        let state = &self.state;
        let edges: Vec<Edge> = links.iter().map(|&link| edge(state, link)).collect();
        let answer = set.depend.ask(state.now, |policy| {
            let (verdicts, notes) = policy.judge(state, &edges)?;
            check_length(verdicts.len(), "verdicts", edges.len(), "edges")
                .map(|()| (verdicts, notes))
        });
        let on_failure = |failure| {
            let queues: Vec<_> =
                links.iter().map(|&(gate, _)| state.gates.get(gate).queue).collect();
            let recovery = if set.on_failure == OnFailure::Pause {
                Recovery::Paused
            } else {
                Recovery::NothingReleased
            };
            draft.report(state, &queues, (Hook::Depend, set.depend.name()), failure, recovery);
        };
        let (verdicts, notes) = answer.map_err(on_failure).ok()?;
        draft.cycle.notes.append(notes);
        // Every verdict is recorded before any cancellation can make one stale.
        links
            .iter()
            .zip(&verdicts)
            .for_each(|(&link, &verdict)| self.state_mut().gates.judge(link, verdict));
        let mut hopeless = BTreeMap::new();
        for ((&(gate, _), edge), verdict) in links.iter().zip(edges).zip(verdicts) {
            if verdict == Verdict::Never && self.state.gates.get(gate).is_hopeless() {
                hopeless.entry(gate).or_insert(edge);
            }
        }
        for (gate, edge) in hopeless {
            let state = &self.state;
            let is_queued = |id: &JobId| {
                matches!(
                    state.entries[id].job.state,
                    JobState::Waiting | JobState::Held | JobState::Reserved(_)
                )
            };
            for job in
                state.gates.get(gate).jobs.iter().copied().filter(is_queued).collect::<Vec<_>>()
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

fn edge(state: &State, (gate, index): LinkId) -> Edge {
    let gate = state.gates.get(gate);
    let link = &gate.links[index];
    Edge {
        job: *gate.jobs.first().expect("a gate lives as long as its jobs"),
        on: link.on,
        kind: Arc::clone(&link.kind),
        upstream: link.upstream.expect("only links to known jobs are judged"),
    }
}

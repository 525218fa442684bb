//! Putting changed dependencies to the `depend` policies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;

use super::Draft;
use crate::dependencies::sets::{Judgement, LinkId};
use crate::policy::check_length;
use crate::policy::instance::Partial;
use crate::policy::subject::queues_of;
use crate::{
    Edge, Hook, JobId, JobState, Notes, OnFailure, Outcome, Policies, PolicySet, Reason, Recovery,
    Scheduler, State, Verdict,
};

impl Scheduler {
    /// Goes on until no verdict is missing, since each cancellation changes the links behind it.
    pub(super) fn judge(&mut self, policies: &mut Policies, draft: &mut Draft) {
        if self.state.dependencies.unjudged().len() == 0 {
            return;
        }
        let (mut failed, mut withheld) = (BTreeSet::new(), HashSet::default());
        while !draft.cycle.is_interrupted {
            let (state, mut by_set) = (&self.state, BTreeMap::<usize, Vec<LinkId>>::new());
            for link in state.dependencies.unjudged() {
                let queue = state.dependencies.get(link.0).queue;
                let policy_set = policies.queue(state.queue_name(queue)).policy_set;
                if !failed.contains(&policy_set)
                    && !state.paused.contains(queue)
                    && !withheld.contains(&link.0)
                {
                    by_set.entry(policy_set).or_default().push(link);
                }
            }
            if by_set.is_empty() {
                return;
            }
            for (policy_set, links) in by_set {
                match self.judge_links(&mut policies.sets[policy_set], &links, draft) {
                    Some(unjudged) => withheld.extend(unjudged.into_iter().map(|(set, _)| set)),
                    None => drop(failed.insert(policy_set)),
                }
            }
        }
    }

    /// Returns the links that stay unjudged because they break a policy, or `None` if one failed.
    fn judge_links(
        &mut self,
        policy_set: &mut PolicySet,
        links: &[LinkId],
        draft: &mut Draft,
    ) -> Option<Vec<LinkId>> {
        let (state, pauses) = (&self.state, policy_set.on_failure == OnFailure::Pause);
        let mut links = links.to_vec();
        let mut edges: Vec<Edge> = links.iter().map(|&link| edge(state, link)).collect();
        let mut judgements = vec![Judgement::SATISFIED; links.len()];
        let (mut all_notes, mut unjudged) = (Notes::default(), Vec::new());
        for depend in &mut policy_set.depend {
            if edges.is_empty() {
                break;
            }
            let queues = queues_of(state, &edges);
            let answer = depend.decide(state, &queues, &edges, |policy, edges, _| {
                let (verdicts, notes) = policy.judge(state, edges)?;
                check_length(verdicts.len(), "verdicts", edges.len(), "edges")
                    .map(|()| (verdicts, notes))
            });
            let policy = (Hook::Depend, depend.name());
            let recovery = if pauses { Recovery::Paused } else { Recovery::NothingReleased };
            let Partial { answer, withheld } = answer
                .map_err(|failure| draft.report(state, &queues, policy, failure, recovery))
                .ok()?;
            if !withheld.is_empty() {
                unjudged.extend(withheld.among(&links));
                links = withheld.others(&links).into_owned();
                edges = withheld.others(&edges).into_owned();
                judgements = withheld.others(&judgements).into_owned();
            }
            draft.report_withheld(state, policy, withheld, Recovery::NothingReleased);
            let (verdicts, notes) = answer.unwrap_or_default();
            let is_settled = notes.wake_at.is_none() && !notes.has_read_facts;
            for (judgement, verdict) in judgements.iter_mut().zip(verdicts) {
                *judgement = Judgement { verdict, is_settled }.max(*judgement);
            }
            all_notes.append(notes);
        }
        // Unlike the other hooks, this one is not asked in every cycle, so its wish must be kept.
        let due_at = all_notes.wake_at.take().map(|time| time.max(state.now + 1));
        self.state_mut().dependencies.expect_change(due_at, all_notes.has_read_facts);
        draft.cycle.notes.append(all_notes);
        self.follow_verdicts(&links, &edges, judgements, draft);
        Some(unjudged)
    }

    fn follow_verdicts(
        &mut self,
        links: &[LinkId],
        edges: &[Edge],
        judgements: Vec<Judgement>,
        draft: &mut Draft,
    ) {
        // Every verdict is recorded before any cancellation can make one stale.
        for (&link, &judgement) in links.iter().zip(&judgements) {
            self.state_mut().dependencies.judge(link, judgement);
        }
        let mut hopeless = BTreeMap::new();
        for ((&(set, _), edge), Judgement { verdict, .. }) in
            links.iter().zip(edges).zip(judgements)
        {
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

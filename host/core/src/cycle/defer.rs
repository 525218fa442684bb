//! Leaving jobs for later: those whose `begin` has not come, and those that a `defer` policy holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::groups::{Pauses, Turn};
use super::{Draft, Scope, Unplanned};
use crate::policy::check_length;
use crate::policy::instance::Partial;
use crate::policy::subject::queues_of;
use crate::state::entry::Entry;
use crate::{
    Defer, Deferral, Failure, Hook, JobId, JobSummary, OnFailure, Policies, PolicyInstance, Reason,
    Recovery, Scheduler, State, Symbol,
};

impl Scheduler {
    /// Notes which jobs may not start in this cycle, and takes their replacements out of it.
    pub(super) fn defer(&mut self, policies: &mut Policies, draft: &mut Draft) {
        if !self.state.deferrals.is_empty() {
            self.state_mut().deferrals.clear();
        }
        self.state.next_begin().into_iter().for_each(|begin| draft.wake_at(begin));
        if !policies.can_defer() {
            return;
        }
        let replaced = draft.cycle.replacements.iter().map(|it| it.placeholder).collect();
        self.state_mut().deferrals.hide(replaced);
        self.ask_in_turn(policies, draft);
        self.state_mut().deferrals.hide(BTreeSet::new());

        let state = &self.state;
        draft
            .cycle
            .replacements
            .retain(|it| state.deferral(&state.entries[&it.task.job]).is_none());
        if draft.scope == Scope::Forecast {
            for entry in state.due_reservations() {
                let (job, reason) = (entry.job.id, state.deferral(entry));
                draft.cycle.delays.extend(reason.map(|reason| Unplanned { job, reason }));
            }
        }
    }

    /// Each policy is asked once, about the jobs of all its queues, so that it can count what it hands
    /// out. It is given only the jobs that those before it have let go.
    fn ask_in_turn(&mut self, policies: &mut Policies, draft: &mut Draft) {
        let mut calls = BTreeMap::<usize, BTreeSet<usize>>::new();
        for (index, set) in policies.sets.iter().enumerate() {
            for (call, _) in &set.defer {
                calls.entry(*call).or_default().insert(index);
            }
        }
        let candidates = candidates(&self.state, policies, draft);
        for (call, sets) in calls {
            let is_asked = |(turn, job): &&(Turn, JobSummary)| {
                sets.contains(&turn.policy_set)
                    && self.state.deferral(&self.state.entries[&job.id]).is_none()
            };
            let jobs = Vec::from_iter(candidates.iter().filter(is_asked).map(|&(_, job)| job));
            if !jobs.is_empty() && !draft.cycle.is_interrupted {
                let deferred = ask(&self.state, policies, call, &jobs, draft);
                self.state_mut().deferrals.add(deferred);
            }
        }
    }
}

/// The jobs that nothing else holds back. Those whose units are kept for them come first, and then
/// the most urgent queues.
fn candidates(state: &State, policies: &Policies, draft: &Draft) -> Vec<(Turn, JobSummary)> {
    let (pauses, mut queues) = (Pauses::of(state, draft), BTreeMap::new());
    let mut candidate = |entry: &Entry| {
        let queue = queues
            .entry(entry.queue)
            .or_insert_with(|| policies.queue(state.queue_name(entry.queue)));
        (Turn::of(*queue, entry.is_besteffort()), state.summary_of(entry))
    };
    let reservations = state
        .due_reservations()
        .filter(|it| it.job.state.booking().is_some() || pauses.obstacle(state, it).is_none());
    let replacing = draft.cycle.replacements.iter().map(|it| &state.entries[&it.task.job]);
    let mut candidates = Vec::from_iter(reservations.chain(replacing).map(&mut candidate));
    let with_units = candidates.len();
    for entry in state.queued_entries(false) {
        if !entry.is_reservation && pauses.obstacle(state, entry).is_none() {
            candidates.push(candidate(entry));
        }
    }
    candidates[with_units..].sort_by_key(|(turn, _)| turn.urgency());
    candidates
}

/// The instance of the first policy set that has a part in a call decides for them all.
fn instance(policies: &mut Policies, call: usize) -> &mut PolicyInstance<dyn Defer> {
    let mut all = policies.sets.iter_mut().flat_map(|set| &mut set.defer);
    &mut all.find(|(its, _)| *its == call).expect("the calls are those of the sets").1
}

/// Returns those of the jobs that may not start. A start cannot be undone, so none may without a verdict.
fn ask(
    state: &Arc<State>,
    policies: &mut Policies,
    call: usize,
    jobs: &[JobSummary],
    draft: &mut Draft,
) -> Vec<(JobId, Reason)> {
    let (queues, instance) = (queues_of(state, jobs), instance(policies, call));
    let policy = Arc::clone(instance.name());
    let answer = instance.decide(state, &queues, jobs, |policy, jobs, _| {
        let (verdicts, notes) = policy.judge(state, jobs)?;
        check_length(verdicts.len(), "verdicts", jobs.len(), "jobs").map(|()| (verdicts, notes))
    });
    let Partial { answer, withheld } = match answer {
        Ok(partial) => partial,
        Err(failure) => {
            report(state, policies, (&policy, failure), queues, draft);
            let unjudged = |job: &JobSummary| (job.id, Reason::DeferFailed(Arc::clone(&policy)));
            return jobs.iter().map(unjudged).collect();
        }
    };
    let breaks = Reason::BreaksPolicy { hook: Hook::Defer, policy: Arc::clone(&policy) };
    let mut deferred =
        Vec::from_iter(withheld.among(jobs).iter().map(|it| (it.id, breaks.clone())));
    let (verdicts, mut notes) = answer.unwrap_or_default();
    for (job, verdict) in withheld.others(jobs).iter().zip(verdicts) {
        let Some(Deferral { until, why }) = verdict else { continue };
        if until.is_none_or(|until| until > state.now) {
            notes.wake(until);
            let (policy, until) = (Arc::clone(&policy), until.map(|it| state.zone.local(it)));
            deferred.push((job.id, Reason::DeferredBy { policy, until, why }));
        }
    }
    draft.report_withheld(state, (Hook::Defer, &policy), withheld, Recovery::Waiting);
    draft.cycle.notes.append(notes);
    deferred
}

/// The queues of one call may differ in what they do about a failure.
fn report(
    state: &State,
    policies: &Policies,
    (policy, failure): (&Arc<str>, Failure),
    queues: Vec<Symbol>,
    draft: &mut Draft,
) {
    let (pausing, others): (Vec<_>, Vec<_>) = queues.into_iter().partition(|&queue| {
        let set = policies.queue(state.queue_name(queue)).policy_set;
        policies.sets[set].on_failure == OnFailure::Pause
    });
    for (queues, recovery) in [(pausing, Recovery::Paused), (others, Recovery::AllDeferred)] {
        if !queues.is_empty() {
            draft.report(state, &queues, (Hook::Defer, policy), failure.clone(), recovery);
        }
    }
}

//! Asking the `share` policy, and the fallback for what it cannot decide.

use std::sync::Arc;

use crate::cycle::evictor::Evictor;
use crate::cycle::fallback::{Choice, Question};
use crate::policy::instance::Partial;
use crate::policy::share::check_decisions;
use crate::policy::subject::queues_of;
use crate::policy::withheld::Withheld;
use crate::{
    Answer, Decision, ElasticJob, Hook, OnFailure, Phase, Reason, Recovery, Share, State, UnitSet,
};

/// The decisions, and the policy that made them.
pub(super) fn ask(
    Evictor { state, policies, draft }: &mut Evictor<'_>,
    jobs: &[ElasticJob],
    open: &UnitSet,
) -> Option<(Vec<Decision>, Arc<str>)> {
    let set = policies.sets.first_mut().filter(|_| !jobs.is_empty())?;
    let queues = &queues_of(state, jobs);
    let names = [set.share.name(), set.share_fallback.name()].map(Arc::clone);
    let [name, fallback] = &names;
    let question = Question::new(Hook::Share, queues, set.on_failure, fallback);
    let (Partial { answer, withheld }, choice) =
        draft.ask(state, question, |choice| match choice {
            Choice::Configured => (set.share)
                .decide(state, queues, jobs, |policy, jobs, _| apportion(state, policy, jobs, open))
                .map_err(|failure| (Arc::clone(name), failure)),
            Choice::Fallback => (set.share_fallback)
                .ask(state, queues, |policy| apportion_harmlessly(state, policy, jobs, open))
                .map(|answer| Partial { answer: Some(answer), withheld: Withheld::default() })
                .map_err(|failure| (Arc::clone(fallback), failure)),
        })?;
    let is_its_own = choice == Choice::Configured && answer.is_some();
    let (mut decisions, notes) = answer.unwrap_or_default();
    draft.cycle.notes.append(notes);
    if !withheld.is_empty() {
        let offenders = withheld.among(jobs);
        let stand_in = (set.on_failure == OnFailure::Fallback).then(|| {
            set.share_fallback.call(|it| apportion_harmlessly(state, it, &offenders, open))
        });
        let (own, recovery) = match stand_in {
            Some(Ok((own, _))) => (own, Recovery::Fallback(Arc::clone(fallback))),
            _ => {
                let why = Reason::BreaksPolicy { hook: Hook::Share, policy: Arc::clone(name) };
                (
                    vec![Decision::Defer(format!("it {why}").into()); offenders.len()],
                    Recovery::Waiting,
                )
            }
        };
        decisions = withheld.merge(decisions, own);
        draft.report_withheld(state, (Hook::Share, name), withheld, recovery);
    }
    let has_fallen_back = !is_its_own && set.on_failure == OnFailure::Fallback;
    Some((decisions, Arc::clone(if has_fallen_back { fallback } else { name })))
}

fn apportion(
    state: &Arc<State>,
    policy: &mut dyn Share,
    jobs: &[ElasticJob],
    open: &UnitSet,
) -> Answer<Vec<Decision>> {
    let (decisions, notes) = policy.apportion(state, jobs, open)?;
    check_decisions(&decisions, jobs).map(|()| (decisions, notes))
}

/// The fallback does not know the site's classes, so it may do nothing that cannot be undone.
fn apportion_harmlessly(
    state: &Arc<State>,
    policy: &mut dyn Share,
    jobs: &[ElasticJob],
    open: &UnitSet,
) -> Answer<Vec<Decision>> {
    let (mut decisions, notes) = apportion(state, policy, jobs, open)?;
    for (decision, elastic) in decisions.iter_mut().zip(jobs) {
        let kept = elastic.processes.iter().filter(|process| process.phase != Phase::Removing);
        match decision {
            Decision::Grant(grant) => {
                grant.processes = grant.processes.max(kept.count() as u32);
                for room in &mut grant.rooms {
                    room.donors.clear();
                }
            }
            Decision::Refuse(why) => *decision = Decision::Defer(Arc::clone(why)),
            Decision::Defer(_) => {}
        }
    }
    Ok((decisions, notes))
}

//! Sorting a group's jobs by the `order` policies.

use std::sync::Arc;

use super::{Draft, QueueGroup};
use crate::policy::{by_score, check_scores};
use crate::{
    Answer, Failure, Hook, JobSummary, Notes, OnFailure, Order, PolicyInstance, PolicySet,
    Recovery, State, Time,
};

/// `None` if the group cannot be planned in this cycle; the last fault then says why.
pub(super) fn sort(
    state: &Arc<State>,
    set: &mut PolicySet,
    group: &mut QueueGroup,
    draft: &mut Draft,
) -> Option<()> {
    let (scores, notes) = match blend(state, &mut set.order, &group.jobs) {
        Ok(answer) => {
            for (_, instance) in &set.order {
                draft.credit(Hook::Order, instance.name());
            }
            answer
        }
        Err((policy, failure)) if set.on_failure == OnFailure::Pause => {
            draft.report(
                state,
                &group.call.queues,
                (Hook::Order, &policy),
                failure,
                Recovery::Paused,
            );
            return None;
        }
        Err((policy, failure)) => {
            let fallback = Arc::clone(set.order_fallback.name());
            draft.report(
                state,
                &group.call.queues,
                (Hook::Order, &policy),
                failure,
                Recovery::Fallback(Arc::clone(&fallback)),
            );
            draft.credit(Hook::Order, &fallback);
            let report = |failure| {
                draft.report(
                    state,
                    &group.call.queues,
                    (Hook::Order, &fallback),
                    failure,
                    Recovery::NothingPlanned,
                )
            };
            score(state, &mut set.order_fallback, &group.jobs).map_err(report).ok()?
        }
    };
    draft.cycle.notes.append(notes);

    // Jobs come in order of submission, so those past the limit are the first few.
    let is_overdue = |job: &JobSummary| {
        set.wait_limit.is_some_and(|limit| state.now - job.submitted > Time::from(limit))
    };
    let overdue = group.jobs.partition_point(is_overdue);
    let rest = by_score(&scores[overdue..]).into_iter().map(|index| index + overdue);
    let sorted = (0..overdue).chain(rest);
    if let Some(ranking) = draft.cycle.rankings.last_mut() {
        ranking.jobs = sorted.clone().map(|index| (group.jobs[index].id, scores[index])).collect();
        ranking.overdue = overdue;
    }
    if !sorted.clone().is_sorted() {
        group.jobs = sorted.map(|index| group.jobs[index]).collect();
    }
    Some(())
}

fn score(
    state: &Arc<State>,
    instance: &mut PolicyInstance<dyn Order>,
    jobs: &[JobSummary],
) -> Answer<Vec<f64>> {
    instance.ask(state.now, |policy| {
        let (scores, notes) = policy.score(state, jobs)?;
        check_scores(&scores, jobs.len(), "jobs").map(|()| (scores, notes))
    })
}

/// Scores of different policies have no common scale, so a blend weighs their ranks instead.
fn blend(
    state: &Arc<State>,
    instances: &mut [(f64, PolicyInstance<dyn Order>)],
    jobs: &[JobSummary],
) -> Result<(Vec<f64>, Notes), (Arc<str>, Failure)> {
    let ask = |instance: &mut PolicyInstance<dyn Order>| {
        score(state, instance, jobs).map_err(|failure| (Arc::clone(instance.name()), failure))
    };
    if let [(_, only)] = instances {
        return ask(only);
    }
    let (mut blended, mut all_notes) = (vec![0.0; jobs.len()], Notes::default());
    for (weight, instance) in instances {
        let (scores, notes) = ask(instance)?;
        for (sum, rank) in blended.iter_mut().zip(ranks(&scores)) {
            *sum += *weight * rank;
        }
        all_notes.append(notes);
    }
    Ok((blended, all_notes))
}

/// For each score, how many others it beats. A tie counts as half.
fn ranks(scores: &[f64]) -> Vec<f64> {
    let (mut ranks, mut left) = (vec![0.0; scores.len()], scores.len());
    for tied in by_score(scores).chunk_by(|&a, &b| scores[a] == scores[b]) {
        left -= tied.len();
        for &index in tied {
            ranks[index] = left as f64 + (tied.len() - 1) as f64 / 2.0;
        }
    }
    ranks
}

//! Sorting a group's jobs by the `order` policies.

use std::sync::Arc;

use super::fallback::{Choice, Question};
use super::{Draft, QueueGroup};
use crate::policy::{by_score, check_scores};
use crate::{
    Failure, Hook, JobSummary, Notes, Order, PolicyInstance, PolicySet, Recovery, State, Time,
};

/// `None` if the group cannot be planned in this cycle; the last fault then says why.
pub(super) fn sort(
    state: &Arc<State>,
    set: &mut PolicySet,
    group: &mut QueueGroup,
    draft: &mut Draft,
) -> Option<()> {
    let question = Question {
        hook: Hook::Order,
        queues: &group.call.queues,
        on_failure: set.on_failure,
        fallback: Arc::clone(set.order_fallback.name()),
        last_resort: Recovery::NothingPlanned,
        repeated_for: None,
    };
    let ((scores, notes), choice) = draft.ask(state, question, |choice| match choice {
        Choice::Configured => blend(state, &mut set.order, &group.jobs),
        Choice::Fallback => score(state, &mut set.order_fallback, &group.jobs),
    })?;
    if choice == Choice::Fallback {
        draft.credit(Hook::Order, set.order_fallback.name());
    } else {
        for (_, instance) in &set.order {
            draft.credit(Hook::Order, instance.name());
        }
    }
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
) -> Result<(Vec<f64>, Notes), (Arc<str>, Failure)> {
    let answer = instance.ask(state.now, |policy| {
        let (scores, notes) = policy.score(state, jobs)?;
        check_scores(&scores, jobs.len(), "jobs").map(|()| (scores, notes))
    });
    answer.map_err(|failure| (Arc::clone(instance.name()), failure))
}

/// Scores of different policies have no common scale, so a blend weighs their ranks instead.
fn blend(
    state: &Arc<State>,
    instances: &mut [(f64, PolicyInstance<dyn Order>)],
    jobs: &[JobSummary],
) -> Result<(Vec<f64>, Notes), (Arc<str>, Failure)> {
    if let [(_, only)] = instances {
        return score(state, only, jobs);
    }
    let (mut blended, mut all_notes) = (vec![0.0; jobs.len()], Notes::default());
    for (weight, instance) in instances {
        let (scores, notes) = score(state, instance, jobs)?;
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

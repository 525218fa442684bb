//! Sorting a group's jobs by the `order` policies.

use std::sync::Arc;

use super::fallback::{Choice, Question};
use super::lineup::own;
use super::{Draft, QueueGroup, Scope};
use crate::line::Line;
use crate::policy::withheld::Withheld;
use crate::policy::{by_score, check_scores};
use crate::{
    Answer, Failure, Hook, JobSummary, Notes, OnFailure, Order, PolicyInstance, PolicySet,
    Recovery, State, Symbol,
};

/// What the policies of a blend have said, of the jobs that break none of them.
#[derive(Default)]
struct Scored {
    /// Those jobs, if any others were withheld.
    jobs: Vec<JobSummary>,
    scores: Vec<f64>,
    notes: Notes,
    /// Each policy that was not given all the jobs, with those that it could have had.
    withheld: Vec<(Arc<str>, Withheld, Vec<JobSummary>)>,
}

/// `None` if the group cannot be planned in this cycle; the last fault then says why.
pub(super) fn sort(
    state: &Arc<State>,
    set: &mut PolicySet,
    group: &mut QueueGroup<'_>,
    draft: &mut Draft,
) -> Option<()> {
    // Where a failure pauses, even a job that has no rival must get past the policy.
    let may_skip = set.on_failure == OnFailure::Fallback
        && set.order.iter().all(|(_, order)| order.shortcuts().skips_when_full);
    if may_skip && draft.scope == Scope::Starts && group.job_count() == 1 {
        group.list_by_arrival(state);
        return Some(());
    }
    let mut failure = None;
    if let Some(line) = &mut group.line {
        match score_line(state, &group.call.queues, &mut set.order[0].1, own(line)) {
            Ok(notes) => {
                draft.cycle.notes.append(notes);
                return Some(());
            }
            Err(cause) => failure = cause,
        }
        group.list_by_arrival(state);
    }
    let queues = &group.call.queues;
    let question = Question::new(Hook::Order, queues, set.on_failure, set.order_fallback.name());
    let (scored, choice) = draft.ask(state, question, |choice| match choice {
        Choice::Configured => blend(failure.take(), state, queues, &mut set.order, &group.jobs),
        Choice::Fallback => {
            let fallback = &mut set.order_fallback;
            let answer = fallback.ask(state, queues, |policy| score(state, policy, &group.jobs));
            let (scores, notes) = answer.map_err(|it| (Arc::clone(fallback.name()), it))?;
            Ok(Scored { scores, notes, ..Scored::default() })
        }
    })?;
    if choice == Choice::Fallback {
        draft.credit(Hook::Order, set.order_fallback.name());
    } else {
        for (_, instance) in &set.order {
            draft.credit(Hook::Order, instance.name());
        }
    }
    let Scored { jobs, scores, notes, withheld } = scored;
    draft.cycle.notes.append(notes);
    if withheld.is_empty() {
        arrange(state, set, &mut group.jobs, &scores, draft);
        return Some(());
    }

    group.jobs = jobs;
    arrange(state, set, &mut group.jobs, &scores, draft);
    let mut last = Vec::new();
    for (policy, withheld, mut given) in withheld {
        if set.on_failure == OnFailure::Pause {
            draft.hold_back(state, (Hook::Order, &policy), withheld, &mut given);
        } else {
            last.extend(withheld.among(&given));
            let recovery = Recovery::Fallback(Arc::clone(set.order_fallback.name()));
            draft.report_withheld(state, (Hook::Order, &policy), withheld, recovery);
        }
    }
    append(state, set, group, last, draft);
    Some(())
}

/// Asks only about the jobs that the line needs a score for. An error means that all must be listed.
fn score_line(
    state: &Arc<State>,
    queues: &[Symbol],
    instance: &mut PolicyInstance<dyn Order>,
    line: &mut Line,
) -> Result<Notes, Option<Failure>> {
    let jobs = line.questions(state);
    let (scores, notes) = if jobs.is_empty() && !instance.has_offenders() {
        Default::default()
    } else {
        instance.decide_unlisted(state, queues, |policy| score(state, policy, &jobs))?
    };
    line.score(state, &jobs, &scores);
    Ok(notes)
}

/// Puts the jobs that break a policy behind all others, in the fallback's order. So nobody gains by
/// breaking it.
fn append(
    state: &Arc<State>,
    set: &mut PolicySet,
    group: &mut QueueGroup<'_>,
    jobs: Vec<JobSummary>,
    draft: &mut Draft,
) {
    if jobs.is_empty() {
        return;
    }
    let answer = set.order_fallback.call(|policy| score(state, policy, &jobs));
    let scores = answer.map_or_else(|_| vec![0.0; jobs.len()], |(scores, _)| scores);
    for index in by_score(&scores) {
        group.jobs.push(jobs[index]);
        if let Some(ranking) = draft.cycle.rankings.last_mut() {
            ranking.jobs.push((jobs[index].id, scores[index]));
        }
    }
}

fn arrange(
    state: &State,
    set: &PolicySet,
    jobs: &mut Vec<JobSummary>,
    scores: &[f64],
    draft: &mut Draft,
) {
    // Jobs come in order of submission, so those past the limit are the first few.
    let overdue = jobs.partition_point(|job| state.is_overdue(job.submitted, set.wait_limit));
    let rest = by_score(&scores[overdue..]).into_iter().map(|index| index + overdue);
    let sorted = (0..overdue).chain(rest);
    if let Some(ranking) = draft.cycle.rankings.last_mut() {
        ranking.jobs = sorted.clone().map(|index| (jobs[index].id, scores[index])).collect();
        ranking.overdue = overdue;
    }
    if !sorted.clone().is_sorted() {
        *jobs = sorted.map(|index| jobs[index]).collect();
    }
}

fn score(state: &Arc<State>, policy: &mut dyn Order, jobs: &[JobSummary]) -> Answer<Vec<f64>> {
    let (scores, notes) = policy.score(state, jobs)?;
    check_scores(&scores, jobs.len(), "jobs").map(|()| (scores, notes))
}

/// Scores of different policies have no common scale, so a blend weighs their ranks instead.
/// The first of them may have had its `failure` already.
fn blend(
    mut failure: Option<Failure>,
    state: &Arc<State>,
    queues: &[Symbol],
    instances: &mut [(f64, PolicyInstance<dyn Order>)],
    all: &[JobSummary],
) -> Result<Scored, (Arc<str>, Failure)> {
    let (mut scored, is_alone) = (Scored::default(), instances.len() == 1);
    if !is_alone {
        scored.scores = vec![0.0; all.len()];
    }
    for (weight, instance) in instances {
        let jobs = if scored.withheld.is_empty() { all } else { &scored.jobs };
        if jobs.is_empty() {
            break;
        }
        let name = Arc::clone(instance.name());
        let partial = instance.decide_after(failure.take(), state, queues, jobs, |it, jobs, _| {
            score(state, it, jobs)
        });
        let partial = partial.map_err(|failure| (Arc::clone(&name), failure))?;
        if !partial.withheld.is_empty() {
            let (given, others) = (jobs.to_vec(), partial.withheld.others(jobs).into_owned());
            scored.scores = partial.withheld.others(&scored.scores).into_owned();
            scored.jobs = others;
            scored.withheld.push((name, partial.withheld, given));
        }
        let (scores, notes) = partial.answer.unwrap_or_default();
        scored.notes.append(notes);
        if is_alone {
            scored.scores = scores;
        } else {
            for (sum, rank) in scored.scores.iter_mut().zip(ranks(&scores)) {
                *sum += *weight * rank;
            }
        }
    }
    Ok(scored)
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

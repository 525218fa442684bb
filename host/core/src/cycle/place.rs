//! Letting the `place` policy book a group's jobs, all or nothing.

use std::sync::Arc;

use super::booking::{self, Lent};
use super::fallback::{Choice, Question};
use super::shortlist::Shortlist;
use super::{Draft, QueueGroup, Scope, gang_turns, unbooked};
use crate::board::Selection;
use crate::policy::withheld::Withheld;
use crate::{Board, Failure, Hook, JobSummary, Notes, OnFailure, PolicySet, Recovery, State};

/// How often a policy is asked for one group, when its plans let rival gangs gather. If the last
/// still does, the next cycle takes the placeholders from all but one of them. It also bounds how
/// often a group is planned afresh because of jobs that must wait.
const ROUNDS_MAX: u32 = 4;

/// What came of asking for a group's plan.
struct Attempt {
    /// The policy that was asked last.
    decider: Arc<str>,
    /// `None` unless its plan stands.
    notes: Option<Notes>,
    /// The jobs that `place` was not given, and those that `select` was not.
    withheld: [Withheld; 2],
    /// The `select` policy, if it chose for any job.
    selector: Option<Arc<str>>,
}

pub(super) fn plan(
    state: &Arc<State>,
    set: &mut PolicySet,
    group: &mut QueueGroup<'_>,
    board: Box<Board>,
    draft: &mut Draft,
) -> Box<Board> {
    let (pauses, mut board) = (set.on_failure == OnFailure::Pause, Lent::new(board));
    for round in 1.. {
        list_unless_pulled(state, set, group, &mut board);
        if pauses {
            hold_back_offenders(state, set, &mut group.jobs, draft);
        }
        let selection = set.select.take().map(|it| Selection::new(it, &group.call, draft.scope));
        board.open(&group.call, selection);
        let mut shortlist = Shortlist::new(state, &group.jobs, set.queue_depth, &mut board);
        let mut attempt = ask_or_fall_back(state, set, group, &mut shortlist, &mut board, draft);
        close_selection(state, set, group, &mut attempt, &mut board, draft);
        if pauses && round >= ROUNDS_MAX / 2 {
            // Finding one user's offenders a few in each round would keep everybody from a plan.
            set.place.bar_owner(state, &mut attempt.withheld[0]);
            set.select.iter_mut().for_each(|it| it.bar_owner(state, &mut attempt.withheld[1]));
        }
        let has_withheld = report_withheld(state, set, &mut attempt, draft);

        // Such a plan may have a job on units that nobody chose, or be a job short of its depth.
        if pauses && has_withheld && attempt.notes.take().is_some() {
            board.roll_back();
            if round < ROUNDS_MAX {
                continue;
            }
            draft.wake_at(state.now + 1);
        }
        draft.credit(Hook::Place, &attempt.decider);
        attempt.selector.iter().for_each(|policy| draft.credit(Hook::Select, policy));
        if let Some(notes) = attempt.notes {
            draft.cycle.notes.append(notes);
            draft.cycle.was_cut |= !shortlist.beyond_depth().is_empty();
            if draft.scope == Scope::Forecast {
                let depth = set.queue_depth.unwrap_or_default();
                unbooked::explain(state, (&shortlist, depth), &attempt.decider, &mut board, draft);
            }
        } else {
            let reason = draft.reason_of_fault();
            for job in &group.jobs {
                draft.leave_out(job.id, || reason.clone());
            }
        }
        break;
    }
    if let Some(deadline) = set.watchdog.deadline(state) {
        draft.wake_at(deadline);
    }
    board.into_inner()
}

/// Lists as much of the group's line as the policy may be given, unless that can do without.
fn list_unless_pulled(
    state: &State,
    set: &PolicySet,
    group: &mut QueueGroup<'_>,
    board: &mut Board,
) {
    let has_offenders = set.place.has_offenders() || set.select.iter().any(|it| it.has_offenders());
    let pauses = set.on_failure == OnFailure::Pause;
    let pulls = set.place.shortcuts().pulls_jobs && set.queue_depth.is_none();
    let Some(line) = group.line.take_if(|_| !pulls || (pauses && has_offenders)) else { return };
    // Offenders that are held back make room for the jobs behind them.
    let depth = set.queue_depth.filter(|_| !pauses);
    let mut most = depth.map_or(usize::MAX, |depth| depth as usize + 1);
    group.jobs = line.front(state, most);
    while group.jobs.len() == most
        && Shortlist::new(state, &group.jobs, depth, board).beyond_depth().is_empty()
    {
        most *= 2;
        group.jobs = line.front(state, most);
    }
}

fn hold_back_offenders(
    state: &State,
    set: &PolicySet,
    jobs: &mut Vec<JobSummary>,
    draft: &mut Draft,
) {
    let withheld = set.place.known_offenders(state, jobs);
    draft.hold_back(state, (Hook::Place, set.place.name()), withheld, jobs);
    if let Some(select) = &set.select {
        let withheld = select.known_offenders(state, jobs);
        draft.hold_back(state, (Hook::Select, select.name()), withheld, jobs);
    }
}

/// Returns whether any job was withheld.
fn report_withheld(
    state: &State,
    set: &PolicySet,
    attempt: &mut Attempt,
    draft: &mut Draft,
) -> bool {
    if attempt.withheld.iter().all(Withheld::is_empty) {
        return false;
    }
    let place = (Hook::Place, set.place.name());
    let place = (place, Recovery::Fallback(Arc::clone(set.place_fallback.name())));
    let select = set.select.as_ref().map(|it| ((Hook::Select, it.name()), Recovery::LowestUnits));
    let policies = [place].into_iter().chain(select);
    for ((policy, mut recovery), mut withheld) in
        policies.zip(std::mem::take(&mut attempt.withheld))
    {
        if set.on_failure == OnFailure::Pause {
            // The next round has the remarks.
            withheld.jobs.clear();
        }
        if set.on_failure == OnFailure::Pause || withheld.is_undecided {
            recovery = Recovery::Waiting;
        }
        draft.report_withheld(state, policy, withheld, recovery);
    }
    true
}

/// Takes the `select` policy back from the board, with what it has left.
fn close_selection(
    state: &State,
    set: &mut PolicySet,
    group: &QueueGroup<'_>,
    attempt: &mut Attempt,
    board: &mut Board,
    draft: &mut Draft,
) {
    let Some(mut selection) = board.take_selection() else { return };
    let (pauses, select_notes) = (set.on_failure == OnFailure::Pause, selection.take_notes());
    let Selection { instance, failure, withheld, has_chosen, .. } = selection;
    if let Some(failure) = failure {
        let recovery = if pauses { Recovery::Paused } else { Recovery::LowestUnits };
        draft.report(state, &group.call.queues, (Hook::Select, instance.name()), failure, recovery);
        if pauses && attempt.notes.take().is_some() {
            board.roll_back();
        }
    } else {
        // Otherwise the jobs that seemed to break it were only the first that it failed on.
        attempt.withheld[1] = withheld;
        attempt.selector = has_chosen.then(|| Arc::clone(instance.name()));
    }
    if let Some(notes) = &mut attempt.notes {
        notes.append(select_notes);
    }
    set.select = Some(instance);
}

fn ask_or_fall_back(
    state: &Arc<State>,
    set: &mut PolicySet,
    group: &QueueGroup<'_>,
    shortlist: &mut Shortlist<'_>,
    board: &mut Lent,
    draft: &mut Draft,
) -> Attempt {
    let (queues, line) = (&group.call.queues, group.line.as_deref());
    let question = Question::new(Hook::Place, queues, set.on_failure, set.place_fallback.name());
    let (mut decider, mut withheld) = (Arc::clone(set.place.name()), Withheld::default());
    let answer = draft.ask(state, question, |choice| {
        if choice == Choice::Fallback {
            decider = Arc::clone(set.place_fallback.name());
        }
        let planned = with_gangs_in_turn(state, shortlist, board, |jobs, board| match choice {
            Choice::Configured => {
                let (notes, its) = booking::by_policy(state, set, queues, (jobs, line), board)?;
                withheld.absorb(its);
                Ok(notes)
            }
            Choice::Fallback => booking::by_fallback(state, set, queues, (jobs, line), board),
        });
        planned.map_err(|failure| (Arc::clone(&decider), failure))
    });
    let notes = answer.map(|(notes, _)| notes);
    Attempt { decider, notes, withheld: [withheld, Withheld::default()], selector: None }
}

fn with_gangs_in_turn(
    state: &State,
    shortlist: &mut Shortlist<'_>,
    board: &mut Lent,
    mut book: impl FnMut(&[JobSummary], &mut Lent) -> Result<Notes, Failure>,
) -> Result<Notes, Failure> {
    let mut round = 1;
    loop {
        let notes = book(shortlist.jobs(), board)?;
        let gangs = gang_turns::out_of_turn(state, shortlist.jobs(), board);
        if gangs.is_empty() || round == ROUNDS_MAX {
            return Ok(notes);
        }
        round += 1;
        board.roll_back();
        shortlist.leave_out(state, gangs, board);
    }
}

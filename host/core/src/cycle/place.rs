//! Letting the `place` policy book a group's jobs, all or nothing.

use std::sync::Arc;

use super::fallback::{Choice, Question};
use super::shortlist::Shortlist;
use super::{Draft, QueueGroup, Scope, gang_turns, unbooked};
use crate::board::Selection;
use crate::{
    Board, Failure, Hook, Notes, OnFailure, Place, PolicyInstance, PolicySet, Recovery, State,
};

/// How often a policy is asked for one group, when its plans let rival gangs gather. If the last
/// still does, the next cycle takes the placeholders from all but one of them.
const ROUNDS_MAX: u32 = 4;

pub(super) fn plan(
    state: &Arc<State>,
    set: &mut PolicySet,
    group: &QueueGroup,
    mut board: Box<Board>,
    draft: &mut Draft,
) -> Box<Board> {
    let pauses = set.on_failure == OnFailure::Pause;
    board.open(&group.call, set.select.take().map(|select| Selection::new(select, draft.scope)));
    let mut shortlist = Shortlist::new(state, &group.jobs, set.queue_depth, &mut board);
    let (mut board, decider, mut notes) =
        ask_or_fall_back(state, set, group, &mut shortlist, board, draft);

    if let Some(mut selection) = board.take_selection() {
        let select_notes = selection.take_notes();
        let Selection { mut instance, failure, was_asked, .. } = selection;
        match failure {
            Some(failure) => {
                let recovery = if pauses { Recovery::Paused } else { Recovery::LowestUnits };
                draft.report(
                    state,
                    &group.call.queues,
                    (Hook::Select, instance.name()),
                    failure,
                    recovery,
                );
                if pauses && notes.take().is_some() {
                    board.roll_back();
                }
            }
            None if was_asked => {
                instance.clear_record();
                draft.credit(Hook::Select, instance.name());
            }
            None => {}
        }
        if let Some(notes) = &mut notes {
            notes.append(select_notes);
        }
        set.select = Some(instance);
    }

    match notes {
        Some(notes) => {
            draft.cycle.notes.append(notes);
            draft.cycle.was_cut |= !shortlist.beyond_depth().is_empty();
            if draft.scope == Scope::Forecast {
                let depth = set.queue_depth.unwrap_or_default();
                unbooked::explain(state, (&shortlist, depth), &decider, &mut board, draft);
            }
        }
        None => {
            let reason = draft.reason_of_fault();
            for job in &group.jobs {
                draft.leave_out(job.id, || reason.clone());
            }
        }
    }
    board
}

/// Returns the policy that was asked last, and its notes if its plan stands.
fn ask_or_fall_back(
    state: &Arc<State>,
    set: &mut PolicySet,
    group: &QueueGroup,
    shortlist: &mut Shortlist<'_>,
    board: Box<Board>,
    draft: &mut Draft,
) -> (Box<Board>, Arc<str>, Option<Notes>) {
    let question = Question {
        hook: Hook::Place,
        queues: &group.call.queues,
        on_failure: set.on_failure,
        fallback: Arc::clone(set.place_fallback.name()),
        last_resort: Recovery::NothingPlanned,
        repeated_for: None,
    };
    let (mut lent, mut decider) = (Some(board), Arc::clone(set.place.name()));
    let answer = draft.ask(state, question, |choice| {
        let instance = match choice {
            Choice::Configured => &mut set.place,
            Choice::Fallback => {
                decider = Arc::clone(set.place_fallback.name());
                &mut set.place_fallback
            }
        };
        let board = lent.take().expect("each attempt hands the board back");
        let (board, result) = attempt(state, instance, shortlist, board);
        lent = Some(board);
        result.map_err(|failure| (Arc::clone(instance.name()), failure))
    });
    draft.credit(Hook::Place, &decider);
    (lent.expect("each attempt hands the board back"), decider, answer.map(|(notes, _)| notes))
}

fn attempt(
    state: &Arc<State>,
    instance: &mut PolicyInstance<dyn Place>,
    shortlist: &mut Shortlist<'_>,
    mut board: Box<Board>,
) -> (Box<Board>, Result<Notes, Failure>) {
    let mut round = 1;
    loop {
        let result;
        (board, result) = ask(state, instance, shortlist, board);
        if result.is_err() {
            board.roll_back();
            return (board, result);
        }
        let gangs = gang_turns::out_of_turn(state, shortlist.jobs(), &board);
        if gangs.is_empty() || round == ROUNDS_MAX {
            return (board, result);
        }
        round += 1;
        board.roll_back();
        shortlist.leave_out(state, gangs, &mut board);
    }
}

fn ask(
    state: &Arc<State>,
    instance: &mut PolicyInstance<dyn Place>,
    shortlist: &Shortlist<'_>,
    mut board: Box<Board>,
) -> (Box<Board>, Result<Notes, Failure>) {
    let jobs = shortlist.jobs();
    board.offer_jobs(jobs);
    let mut lent = Some(board);
    let result = instance.ask(state.now, |policy| {
        let (board, answer) =
            policy.plan(state, jobs, lent.take().expect("the board is lent once"));
        lent = Some(board);
        answer.map(|((), notes)| notes)
    });
    (lent.expect("the board is always handed back"), result)
}

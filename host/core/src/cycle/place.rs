//! Letting the `place` policy book a group's jobs, all or nothing.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Draft, QueueGroup, Scope, Unplanned};
use crate::board::Selection;
use crate::entry::Entry;
use crate::matching::DemandId;
use crate::{
    Board, Brief, FOREVER, Failure, Hook, Misfit, Notes, OnFailure, Place, PolicySet, Reason,
    Recovery, Seat, State, UnitSet,
};

pub(super) fn plan(
    state: &Arc<State>,
    set: &mut PolicySet,
    group: &QueueGroup,
    mut board: Box<Board>,
    draft: &mut Draft,
) -> Box<Board> {
    let pauses = set.on_failure == OnFailure::Pause;
    board.open(&group.call, &group.jobs, set.select.take().map(Selection::new));
    let mut decider = Arc::clone(set.place.name());
    let (mut board, mut result) = attempt(state, &mut set.place, &group.jobs, board);
    if let Err(failure) = result.as_ref().map_err(Failure::clone)
        && !pauses
    {
        let failed = std::mem::replace(&mut decider, Arc::clone(set.place_fallback.name()));
        draft.report(
            state,
            &group.call.queues,
            (Hook::Place, &failed),
            failure,
            Recovery::Fallback(Arc::clone(&decider)),
        );
        (board, result) = attempt(state, &mut set.place_fallback, &group.jobs, board);
    }
    draft.credit(Hook::Place, &decider);
    let given_up = if pauses { Recovery::Paused } else { Recovery::NothingPlanned };
    let mut notes = result
        .map_err(|failure| {
            draft.report(state, &group.call.queues, (Hook::Place, &decider), failure, given_up)
        })
        .ok();

    if let Some(Selection { mut seat, failure, notes: select_notes, was_asked, .. }) =
        board.take_selection()
    {
        match failure {
            Some(failure) => {
                let recovery = if pauses { Recovery::Paused } else { Recovery::LowestUnits };
                draft.report(
                    state,
                    &group.call.queues,
                    (Hook::Select, seat.name()),
                    failure,
                    recovery,
                );
                notes.take_if(|_| pauses).inspect(|_| board.roll_back());
            }
            None if was_asked => {
                seat.clear_record();
                draft.credit(Hook::Select, seat.name());
            }
            None => {}
        }
        notes.iter_mut().for_each(|notes| notes.append(select_notes.clone()));
        set.select = Some(seat);
    }

    match notes {
        Some(notes) => {
            draft.cycle.notes.append(notes);
            if draft.scope == Scope::Forecast {
                explain_the_rest(state, &group.jobs, &decider, &mut board, draft);
            }
        }
        None => {
            let reason = draft.reason_of_fault();
            group.jobs.iter().for_each(|job| draft.leave_out(job.id, || reason.clone()));
        }
    }
    board
}

fn attempt(
    state: &Arc<State>,
    seat: &mut Seat<dyn Place>,
    jobs: &[Brief],
    board: Box<Board>,
) -> (Box<Board>, Result<Notes, Failure>) {
    let mut lent = Some(board);
    let result = seat.ask(state.now, |policy| {
        let (board, answer) =
            policy.plan(state, jobs, lent.take().expect("the board is lent once"));
        lent = Some(board);
        answer.map(|((), notes)| notes)
    });
    let mut board = lent.expect("the board is always handed back");
    if result.is_err() {
        board.roll_back();
    }
    (board, result)
}

fn explain_the_rest(
    state: &State,
    jobs: &[Brief],
    policy: &Arc<str>,
    board: &mut Board,
    draft: &mut Draft,
) {
    let lost = state.outages.iter().filter(|outage| outage.window.end == FOREVER);
    let lasting = UnitSet::from(state.cluster.units())
        .difference(&lost.flat_map(|outage| outage.units.spans()).copied().collect());
    let mut fits_lasting = HashMap::<DemandId, bool>::default();
    let mut will_fit = |entry: &Entry| {
        entry.demands.iter().flatten().any(|demand| {
            let fits = || demand.served_from(&state.cluster, &lasting).is_some();
            *fits_lasting.entry(demand.id).or_insert_with(fits)
        })
    };
    for job in jobs {
        if board.is_booked(job.id) {
            let delay = |breach| Unplanned { job: job.id, reason: Reason::Quota(breach) };
            draft.cycle.delays.extend(board.binding_limit(job.id).map(delay));
            continue;
        }
        let entry = &state.entries[&job.id];
        let pending = state.gates.pending(entry);
        draft.leave_out(job.id, || match (board.missing_upstream(entry), pending) {
            (Some(on), _) => Reason::UpstreamUnplanned(on),
            _ if !entry.demands.iter().flatten().any(|demand| demand.fits_idle) => {
                Reason::NeverFits(Misfit::Arrangement(
                    entry.job.alternatives[0].request.to_string(),
                ))
            }
            _ if !will_fit(entry) => Reason::Unavailable,
            (None, Some(link)) => link.reason(),
            (None, None) => board
                .confinement(entry)
                .unwrap_or_else(|| Reason::PassedOver { policy: Arc::clone(policy) }),
        });
    }
}

//! Clearing the besteffort jobs off the units of jobs that are due.

use super::evictor::Evictor;
use super::victims::{self, Holder};
use crate::state::entry::Entry;
use crate::{Board, Booking, Placement, State, Time, UnitSet};

pub(super) fn make_room(evictor: &mut Evictor<'_>, board: &mut Board) {
    let state = evictor.state;
    if state.indexes.live_besteffort() == 0 {
        return;
    }
    let running = state.running_with_roles().filter(|(entry, _)| entry.is_besteffort());
    let holders: Vec<_> = running.map(|(entry, units)| Holder { entry, units }).collect();
    let held = victims::units_of(&holders);
    if held.is_empty() {
        return;
    }
    let reserved = state.reservations().filter(|(_, booking)| booking.end() > state.now);
    let planned = board.placements().iter().map(|Placement { job, booking }| (*job, booking));
    let mut due = Vec::new();
    for (job, booking) in
        reserved.chain(planned).filter(|(_, booking)| held.overlaps(&booking.units))
    {
        let entry = &state.entries[&job];
        if entry.elastic.is_some() {
            // A process is booked where it needs nobody else to leave.
            continue;
        }
        let from = booking.start - Time::from(evictor.rules(entry).lead);
        let is_ready = booking.start > state.now || state.dependencies.are_open(entry);
        if is_ready && (from <= state.now || has_a_date(entry)) {
            due.push((entry, booking.clone()));
        } else if state.has_claim(job) {
            evictor.await_departures(job, &victims::on(&booking.units, &holders));
        } else {
            evictor.wake_at(from);
        }
    }
    for (entry, booking) in due {
        let blockers = in_the_way(state, entry, &booking, &holders);
        if !victims::on(&booking.units, &blockers).is_empty() {
            // A reservation for later keeps the lowest units, whoever runs there now.
            let is_near = booking.start - Time::from(evictor.rules(entry).lead) <= state.now;
            let moved =
                is_near.then(|| move_aside(evictor, board, entry, &booking, &blockers)).flatten();
            let victims = victims::on(moved.as_ref().unwrap_or(&booking.units), &blockers);
            if has_a_date(entry) {
                evictor.clear_by(booking.start, entry, &victims);
            } else {
                evictor.evict_for(entry, &victims);
            }
        }
    }
}

/// Whether it is a reservation, new or accepted.
fn has_a_date(entry: &Entry) -> bool {
    entry.is_reservation || entry.job.state.booking().is_some()
}

/// The besteffort jobs that would keep a job from starting on their units.
fn in_the_way<'a>(
    state: &State,
    entry: &Entry,
    booking: &Booking,
    holders: &[Holder<'a>],
) -> Vec<Holder<'a>> {
    let outlasts = |its: &Booking| booking.start <= state.now || its.end() > booking.start;
    let is_in_the_way = |holder: &&Holder<'_>| {
        holder.entry.role().yields_to(entry.role())
            && holder.entry.job.state.booking().is_some_and(outlasts)
    };
    holders.iter().filter(is_in_the_way).copied().collect()
}

/// A job was booked without seeing the besteffort jobs. Now it moves to as many other units, if
/// that spares some or takes those that the `preempt` policy would rather lose.
fn move_aside<'a>(
    evictor: &mut Evictor<'a>,
    board: &mut Board,
    entry: &Entry,
    booking: &Booking,
    blockers: &[Holder<'a>],
) -> Option<UnitSet> {
    let (state, open) = (evictor.state, board.open_to(entry)?);
    let demand = entry.demands[booking.alternative as usize].as_ref().ok()?;
    let size = |units: &UnitSet| {
        (units.len(), state.tree.amounts(&state.cluster, units), state.quota_amounts(units))
    };
    let serve = |units: &UnitSet| {
        demand
            .served_from(&state.cluster, units)
            .filter(|served| size(served) == size(&booking.units))
    };
    let units = serve(&open.difference(&victims::units_of(blockers))).or_else(|| {
        let staying = victims::on(&open, blockers)
            .into_iter()
            .filter(|holder| !evictor.is_leaving(holder.entry));
        let (protected, mut candidates): (Vec<_>, Vec<_>) =
            staying.partition(|holder| evictor.protection(holder.entry).is_some());
        evictor.rank(entry.queue, Some(entry), &mut candidates)?;
        victims::cheapest(&open.difference(&victims::units_of(&protected)), &candidates, serve)
    })?;
    board.move_to(entry, units.clone());
    Some(units)
}

//! Keeping the promise of an accepted reservation: its units, and its date.

use std::sync::Arc;

use super::floor::Floor;
use crate::state::entry::Entry;
use crate::{
    Board, Booking, Effect, JobId, JobState, Outcome, Reason, Scheduler, State, Time, UnitSet,
    Unreserved,
};

/// How long a reservation waits for units that are down before it starts without them, and for a
/// `defer` policy before it gives its units up.
const RESERVATION_PATIENCE: Time = 300;

impl Scheduler {
    /// Gives other units to the reservations that lost some when the cluster changed.
    pub(super) fn rebook_reservations(&mut self) {
        for job in Vec::from_iter(self.state.indexes.short_reservations().iter().copied()) {
            let entry = &self.state.entries[&job];
            let mut board = Board::new(Arc::clone(&self.state), false, Box::default());
            let found = board.units_for_reserved(entry).zip(entry.job.state.booking().cloned());
            drop(board);
            if let Some((units, old)) = found {
                let booking = Booking { units, ..old };
                self.state_mut().set_state(job, JobState::Reserved(booking.clone()));
                self.effects.push(Effect::Reserved(job, booking));
            }
        }
    }

    /// Starts the reservations that are due and whose units are clear; returns when to look again.
    pub(super) fn start_reservations(&mut self, now: Time) -> Option<Time> {
        let reserved = self.state.reservations().map(|(job, booking)| (job, booking.clone()));
        let mut wishes = Vec::new();
        for (job, booking) in reserved.collect::<Vec<_>>() {
            if let Some(cause) = self.state.forfeit(job, &booking) {
                self.end(job, Outcome::Cancelled.into(), Some(Reason::Unreserved(cause)));
                wishes.push(now + 1);
            } else if let Some(units) = self.state.units_to_start_on(job, &booking) {
                // A late start shortens the walltime, so that whatever is planned behind it stays put.
                let walltime = (booking.end() - now) as u32;
                self.start(job, Booking { start: now, walltime, units, ..booking });
            } else {
                wishes.extend([booking.start, booking.start + RESERVATION_PATIENCE, booking.end()]);
                wishes.extend(self.state.outages.iter().map(|outage| outage.window.end));
            }
        }
        wishes.into_iter().filter(|&time| time > now).min()
    }
}

impl State {
    /// The accepted reservations that have not started, by the end of their walltime.
    pub(crate) fn reservations(&self) -> impl Iterator<Item = (JobId, &Booking)> {
        let jobs = self.indexes.reserved().iter().map(|(_, job)| &self.entries[job].job);
        jobs.filter_map(|job| Some((job.id, job.state.booking()?)))
    }

    /// The reservations that may start in this cycle: the accepted ones, and then the new ones.
    pub(super) fn due_reservations(&self) -> impl Iterator<Item = &Entry> {
        let accepted = self.reservations().filter(|(_, booking)| booking.start <= self.now);
        let has_new = self.indexes.waiting_reservations() > 0;
        let new = self.queued_entries(false).take_while(move |_| has_new).filter(|entry| {
            entry.is_reservation && entry.job.attributes.start_at <= Some(self.now)
        });
        let due = accepted.map(|(job, _)| &self.entries[&job]).chain(new);
        due.filter(|entry| self.dependencies.are_open(entry))
    }

    /// Why a reservation is cancelled now, if it is. A policy that fails has given no verdict, and
    /// so cancels none.
    fn forfeit(&self, job: JobId, booking: &Booking) -> Option<Unreserved> {
        match self.deferrals.reason(job) {
            Some(reason @ Reason::DeferredBy { .. })
                if self.now >= booking.end().min(booking.start + RESERVATION_PATIENCE) =>
            {
                Some(Unreserved::Deferred(Box::new(reason.clone())))
            }
            _ => (booking.end() <= self.now).then_some(Unreserved::Expired),
        }
    }

    /// Notes the reservations whose units no longer serve their request.
    pub(crate) fn find_short_reservations(&mut self) {
        let is_short = |&(job, booking): &(JobId, &Booking)| match self.entries[&job]
            .demands
            .get(booking.alternative as usize)
        {
            Some(Ok(demand)) => demand.served_from(&self.cluster, &booking.units).is_none(),
            Some(Err(_)) => true,
            None => false,
        };
        let short = self.reservations().filter(is_short).map(|(job, _)| job).collect();
        self.indexes.set_short_reservations(short);
    }

    /// The units on which a reservation starts now, if it does.
    fn units_to_start_on(&self, job: JobId, booking: &Booking) -> Option<UnitSet> {
        let entry = &self.entries[&job];
        if self.now < booking.start
            || !self.dependencies.are_open(entry)
            || self.deferrals.reason(job).is_some()
        {
            return None;
        }
        let units = booking.units.difference(&self.down());
        let has_all = units == booking.units && !self.indexes.short_reservations().contains(&job);
        if units.is_empty() || (!has_all && self.now < booking.start + RESERVATION_PATIENCE) {
            return None;
        }
        // Plans keep off a reservation, but a job that has outlived its walltime is still there.
        let is_overrun =
            self.indexes.booked().iter().map(|(_, job)| &self.entries[job]).any(|holder| {
                matches!(&holder.job.state, JobState::Running(held) if held.units.overlaps(&units))
                    && !holder.role().may_overlap(entry.role())
            });
        (!is_overrun && Floor::of(self).is_clear(entry, &units)).then_some(units)
    }
}

//! Booking the processes of elastic jobs, which stay for good and on the node that they are given.

use super::workspace::Sight;
use super::{Board, Offer};
use crate::jobs::role::Role;
use crate::state::entry::Entry;
use crate::{SECONDS_MAX, Time, UnitSet, Window};

impl Board {
    /// Those of the units that nothing holds or is planned on from `start` on.
    pub(crate) fn free_for_good(&mut self, units: &UnitSet, start: Time) -> UnitSet {
        let window = Window::lasting(start, Time::from(SECONDS_MAX) + Time::from(self.state.guard));
        let (workspace, bookings) = (&mut self.planner.workspace, &self.planner.bookings);
        let (view, _) = workspace.view(bookings, Role::plain(), Sight::SeesBesteffort);
        view.slots.free_among(units, window)
    }

    /// Books a process on some of these units: now, or else as soon as evicted jobs have left them.
    pub(crate) fn book_process(&mut self, entry: &Entry, among: &UnitSet) -> bool {
        let state = std::sync::Arc::clone(&self.state);
        let Some(Ok(demand)) = entry.demands.first() else { return false };
        let mut book_at = |start| {
            let window = Window::lasting(start, state.length(entry, 0));
            let units = demand.served_from(&state.cluster, &self.free_for_good(among, start));
            let units = units.filter(|it| self.planner.breach(entry, it, window).is_none());
            let offer = Offer { start, end: window.end, alternative: 0 };
            units.map(|units| self.planner.place(entry, offer, units)).is_some()
        };
        book_at(state.now) || {
            let leaving = state.evictions.under_way().keys().map(|job| &state.entries[job].job);
            let here = leaving
                .filter(|job| job.state.booking().is_some_and(|it| it.units.overlaps(among)));
            let gone = here.filter_map(|job| Some(state.occupancy(job)?.end));
            std::collections::BTreeSet::from_iter(gone).into_iter().any(book_at)
        }
    }

    /// Books a process on the node that was cleared for it.
    pub(super) fn book_bound(&mut self, entry: &Entry) -> bool {
        let node = self.state.elastic.bound_node(entry.job.id);
        let units = node.map(|&node| UnitSet::from(self.state.cluster.node_units(node)));
        units.is_some_and(|units| self.book_process(entry, &units))
    }

    /// The units and the start of a planned job.
    pub(crate) fn planned(&self, entry: &Entry) -> Option<(&UnitSet, Time)> {
        let bookings = &self.planner.bookings;
        let booking = &bookings.placements[bookings.position(entry.job.id)?].booking;
        Some((&booking.units, booking.start))
    }

    /// Takes back the booking of a pending process.
    pub(crate) fn withdraw(&mut self, entry: &Entry) {
        if let Some(position) = self.planner.bookings.position(entry.job.id) {
            self.planner.remove(&self.state, position);
        }
    }
}

//! The bookings of one cycle: those that the state came with, and those made since.

use std::sync::Arc;

use super::positions::Positions;
use crate::quota::{Counters, Size};
use crate::state::entry::Entry;
use crate::{Booking, JobId, Placement, State, Time, Window};

/// A booking, and when it keeps others off its units.
#[derive(Clone, Copy)]
pub(super) struct Hold<'a> {
    pub(super) entry: &'a Entry,
    pub(super) booking: &'a Booking,
    /// From now on, the guard included. It may be empty.
    pub(super) window: Window,
    guard: Time,
}

impl<'a> Hold<'a> {
    pub(super) fn planned(state: &State, entry: &'a Entry, booking: &'a Booking) -> Self {
        let guard = Time::from(state.guard);
        Self {
            entry,
            booking,
            window: Window { start: booking.start, end: booking.end() + guard },
            guard,
        }
    }

    /// `None` unless the job is running or reserved.
    pub(super) fn fixed(state: &State, entry: &'a Entry) -> Option<Self> {
        let (booking, window) = (entry.job.state.booking()?, state.occupancy(&entry.job)?);
        Some(Self { entry, booking, window, guard: state.guard.into() })
    }

    pub(super) fn size(&self, state: &State) -> Size {
        Size::of(state, &self.booking.units, Time::from(self.booking.walltime) + self.guard)
    }

    /// Counts it in, or with a `sign` of -1 out again.
    pub(super) fn count(&self, state: &State, counters: &mut Counters, sign: i128) {
        counters.count(state, self.entry, (self.window, self.size(state)), sign);
    }

    /// When a container has room for inner jobs, whose own guard must fit in too.
    pub(super) fn bare_window(&self) -> Window {
        Window { start: self.window.start, end: self.window.end.min(self.booking.end()) }
    }
}

pub(super) struct Bookings {
    pub(super) state: Arc<State>,
    pub(super) placements: Vec<Placement>,
    positions: Positions,
}

impl Bookings {
    pub(super) fn new(state: Arc<State>) -> Self {
        Self { state, placements: Vec::new(), positions: Positions::default() }
    }

    pub(super) fn reserve(&mut self, placements: usize) {
        self.placements.reserve(placements);
        self.positions.expect(placements);
    }

    pub(super) fn position(&self, job: JobId) -> Option<usize> {
        self.positions.get(job)
    }

    /// The booking of a job that is planned, reserved or running.
    pub(super) fn hold(&self, job: JobId) -> Option<Hold<'_>> {
        let entry = self.state.entries.get(&job)?;
        match self.position(job) {
            Some(position) => {
                Some(Hold::planned(&self.state, entry, &self.placements[position].booking))
            }
            None => Hold::fixed(&self.state, entry),
        }
    }

    /// Those of the running and reserved jobs, by the end of their walltime.
    pub(super) fn fixed(&self) -> impl DoubleEndedIterator<Item = Hold<'_>> {
        let state = &*self.state;
        state.indexes.booked().iter().filter_map(|(_, job)| Hold::fixed(state, &state.entries[job]))
    }

    pub(super) fn planned(&self) -> impl Iterator<Item = Hold<'_>> {
        let state = &*self.state;
        self.placements
            .iter()
            .map(|Placement { job, booking }| Hold::planned(state, &state.entries[job], booking))
    }

    pub(super) fn push(&mut self, placement: Placement) {
        self.positions.insert(placement.job, self.placements.len());
        self.placements.push(placement);
    }

    /// The last placement takes the place of the one that is removed.
    pub(super) fn remove(&mut self, position: usize) -> Placement {
        let placement = self.placements.swap_remove(position);
        self.positions.remove(placement.job);
        if let Some(moved) = self.placements.get(position) {
            self.positions.remove(moved.job);
            self.positions.insert(moved.job, position);
        }
        placement
    }
}

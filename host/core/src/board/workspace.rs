//! The slot set of a cycle, built when it is first needed and again after a rollback.

use std::sync::Arc;

use crate::slots::{Search, SlotSet};
use crate::{Booking, JobState, Placement, State, Time, Window};

#[derive(Debug, Default)]
pub(crate) struct Workspace {
    slots: Option<SlotSet>,
    search: Search,
    is_current: bool,
}

impl Workspace {
    pub(super) fn invalidate(&mut self) {
        self.is_current = false;
    }

    /// The slot set with everything in `state` and `placements` held.
    #[inline]
    pub(super) fn get(
        &mut self,
        state: &State,
        placements: &[Placement],
    ) -> (&mut SlotSet, &mut Search) {
        if !self.is_current {
            self.build(state, placements);
        }
        (self.slots.as_mut().expect("it was just built"), &mut self.search)
    }

    fn build(&mut self, state: &State, placements: &[Placement]) {
        let gauges = state.demands.gauges();
        self.slots.take_if(|slots| !slots.has_gauges(gauges));
        let slots = self
            .slots
            .get_or_insert_with(|| SlotSet::new(Arc::clone(&state.cluster), state.now, gauges));
        slots.reset(state.now);
        // Taken from the latest end down, each running job covers a single slot.
        let mut others = Vec::new();
        for job in state.booked().rev() {
            match (&job.state, state.occupancy(job)) {
                (JobState::Running(booking), Some(window)) => slots.hold(&booking.units, window),
                (JobState::Reserved(booking), Some(window)) => {
                    others.push((&booking.units, window))
                }
                _ => unreachable!("only running and reserved jobs are booked"),
            }
        }
        others.extend(
            state.outages.iter().map(|outage| (&outage.units, outage.window.since(state.now))),
        );
        others
            .into_iter()
            .filter(|(_, window)| !window.is_empty())
            .for_each(|(units, window)| slots.cover(units, window));
        placements.iter().for_each(|Placement { booking, .. }| {
            slots.hold(&booking.units, occupancy(state, booking))
        });
        self.search.forget();
        self.is_current = true;
    }

    pub(super) fn release(&mut self, state: &State, booking: &Booking, placements_left: usize) {
        let Some(slots) = self.slots.as_mut().filter(|_| self.is_current) else { return };
        slots.release(&booking.units, occupancy(state, booking));
        self.search.forget();
        // A release leaves its slots behind, so booking and unbooking could otherwise fill the memory.
        let holds = state.booked.len() + state.outages.len() + placements_left;
        self.is_current = slots.slot_count() < 4 * holds + 1024;
    }
}

pub(super) fn occupancy(state: &State, booking: &Booking) -> Window {
    Window { start: booking.start, end: booking.end() + Time::from(state.guard) }
}

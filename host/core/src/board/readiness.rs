//! When jobs that are planned behind others may start.

use foldhash::HashMap;

use super::bookings::Bookings;
use crate::dependencies::sets::GateId;
use crate::state::entry::Entry;
use crate::{JobId, State, Time};

#[derive(Debug, Default)]
pub(super) struct Readiness {
    /// For each gate: the first link not yet seen booked, and the latest end before it.
    progress: HashMap<GateId, (usize, Time)>,
    /// How many jobs of each gate are booked.
    booked: HashMap<GateId, usize>,
}

impl Readiness {
    /// The earliest start that the job's dependencies allow, or an upstream job with no booking.
    #[inline]
    pub(super) fn of(&mut self, entry: &Entry, bookings: &Bookings) -> Result<Time, JobId> {
        let state = &bookings.state;
        let mut latest = state.now;
        for &id in entry.gates() {
            let gate = state.gates.get(id);
            let (next, ready) = self.progress.entry(id).or_insert((0, state.now));
            for &link in gate.behind.range(*next..) {
                let on = gate.links[link].on;
                let hold = bookings.hold(on).filter(|hold| !hold.window.is_empty());
                (*next, *ready) = (link + 1, hold.ok_or(on)?.window.end.max(*ready));
            }
            latest = latest.max(*ready);
        }
        Ok(latest)
    }

    pub(super) fn on_booked(&mut self, entry: &Entry) {
        for &gate in entry.gates() {
            *self.booked.entry(gate).or_default() += 1;
        }
    }

    pub(super) fn on_unbooked(&mut self, entry: &Entry) {
        for &gate in entry.gates() {
            *self.booked.entry(gate).or_default() -= 1;
        }
        self.progress.clear();
    }

    /// Whether some booked job is planned behind this one.
    pub(super) fn is_relied_on(&self, job: JobId, state: &State) -> bool {
        let mut links = state.gates.watching(job);
        links.any(|(gate, link)| {
            self.booked.get(&gate).is_some_and(|&n| n > 0)
                && state.gates.get(gate).behind.contains(&link)
        })
    }
}

//! When jobs that are planned behind others may start.

use foldhash::HashMap;

use super::bookings::Bookings;
use crate::dependencies::sets::DependencySetId;
use crate::state::entry::Entry;
use crate::{JobId, State, Time};

#[derive(Debug, Default)]
pub(super) struct Readiness {
    /// For each dependency set: the first link not yet seen booked, and the latest end before it.
    progress: HashMap<DependencySetId, (usize, Time)>,
    /// How many jobs of each dependency set are booked.
    booked: HashMap<DependencySetId, usize>,
}

impl Readiness {
    /// The earliest start that the job's dependencies allow, or an upstream job with no booking.
    #[inline]
    pub(super) fn of(&mut self, entry: &Entry, bookings: &Bookings) -> Result<Time, JobId> {
        let mut latest = bookings.state.now;
        for &id in entry.dependency_sets() {
            latest = latest.max(self.of_set(id, bookings)?);
        }
        Ok(latest)
    }

    /// The same, as far as one dependency set goes.
    pub(super) fn of_set(
        &mut self,
        id: DependencySetId,
        bookings: &Bookings,
    ) -> Result<Time, JobId> {
        let set = bookings.state.dependencies.get(id);
        let (next, ready) = self.progress.entry(id).or_insert((0, bookings.state.now));
        for &link in set.behind.range(*next..) {
            let on = set.links[link].on;
            let hold = bookings.hold(on).filter(|hold| !hold.window.is_empty());
            *ready = hold.ok_or(on)?.window.end.max(*ready);
            *next = link + 1;
        }
        Ok(*ready)
    }

    pub(super) fn on_booked(&mut self, entry: &Entry) {
        for &set in entry.dependency_sets() {
            *self.booked.entry(set).or_default() += 1;
        }
    }

    pub(super) fn on_unbooked(&mut self, entry: &Entry) {
        for &set in entry.dependency_sets() {
            *self.booked.entry(set).or_default() -= 1;
        }
        self.progress.clear();
    }

    /// Whether some booked job is planned behind this one.
    pub(super) fn is_relied_on(&self, job: JobId, state: &State) -> bool {
        let mut links = state.dependencies.watching(job);
        links.any(|(set, link)| {
            self.booked.get(&set).is_some_and(|&n| n > 0)
                && state.dependencies.get(set).behind.contains(&link)
        })
    }
}

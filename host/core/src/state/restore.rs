//! Taking stored jobs back. Unlike a submission, that cannot be refused.

use std::cmp::Reverse;

use crate::jobs::role::Role;
use crate::{Booking, Job, JobState, State, UnitSet};

impl State {
    pub(crate) fn restore(&mut self, mut jobs: Vec<Job>) {
        let all = UnitSet::from(self.cluster.units());
        let mut has_bookings = false;
        for job in &mut jobs {
            assert!(!self.entries.contains_key(&job.id), "job {} is restored twice", job.id);
            if let JobState::Running(booking) | JobState::Reserved(booking) = &mut job.state {
                // The cluster may have shrunk since.
                booking.units = booking.units.intersection(&all);
                has_bookings = true;
            }
        }
        if has_bookings {
            separate(&mut jobs);
        }
        self.insert(jobs);
        if has_bookings {
            self.find_short_reservations();
        }
    }
}

/// A running job loses the units that leave the cluster, but is stored with them. If they came back
/// and went to a later job, they are that job's.
fn separate(jobs: &mut [Job]) {
    let mut running: Vec<&mut Booking> = Vec::new();
    for job in jobs.iter_mut().filter(|job| Role::of(job).is_none()) {
        if let JobState::Running(booking) = &mut job.state {
            running.push(booking);
        }
    }
    let held: UnitSet = running.iter().flat_map(|it| it.units.spans()).copied().collect();
    if running.iter().map(|it| u64::from(it.units.len())).sum::<u64>() == u64::from(held.len()) {
        return;
    }
    running.sort_by_key(|booking| Reverse(booking.start));
    let mut taken = UnitSet::default();
    for booking in running {
        booking.units = booking.units.difference(&taken);
        taken = taken.union(&booking.units);
    }
}

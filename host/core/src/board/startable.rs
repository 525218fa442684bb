//! Finding the next job that could start now, without a call from the policy for each that cannot.

use super::workspace::Sight;
use super::{Board, HORIZON};
use crate::jobs::role::Role;
use crate::state::entry::Entry;
use crate::{Failure, JobId, Time};

impl Board {
    /// The position of the first job of this call, from `from` on, that has no booking and could
    /// start now. It may pass over jobs whose size alone would leave `beside` no room at its time.
    pub fn next_startable(
        &mut self,
        mut from: usize,
        beside: Option<(JobId, Time)>,
    ) -> Result<Option<usize>, Failure> {
        while let Some(position) = self.next_small_enough(from, beside)? {
            let (job, now) = (self.jobs[position], self.state.now);
            if !self.is_booked(job) && self.earliest(job, now, Some(now))?.is_some() {
                return Ok(Some(position));
            }
            from = position + 1;
        }
        Ok(None)
    }

    /// How many jobs the current call is for.
    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    /// Jobs with a role see more than the plain view has, so their size says nothing.
    fn next_small_enough(
        &mut self,
        from: usize,
        beside: Option<(JobId, Time)>,
    ) -> Result<Option<usize>, Failure> {
        let (state, planner) = (&*self.state, &mut self.planner);
        let other = beside.map(|(job, _)| self.call.unbooked(state, &planner.bookings, job));
        let other = other.transpose()?.filter(|other| other.role.is_none());
        let Some(jobs) = self.jobs.get(from..).filter(|jobs| !jobs.is_empty()) else {
            return Ok(None);
        };
        let slots = &planner.workspace.view(&planner.bookings, Role::plain(), Sight::Usual).0.slots;
        let room = slots.room_at(state.now);
        let spare = other.zip(beside).map(|(other, (_, time))| {
            let time = time.clamp(state.now, HORIZON);
            let demands = other.demands.iter().flatten().map(AsRef::as_ref);
            (time, slots.room_beside(slots.room_at(time), demands))
        });
        let could_start = |entry: &Entry| {
            entry.role.is_some()
                || (0..).zip(&entry.demands).any(|(alternative, demand)| {
                    let Ok(demand) = demand else { return false };
                    slots.could_hold(room, demand)
                        && spare.is_none_or(|(time, spare)| {
                            slots.could_hold(spare, demand)
                                || state.now + state.length(entry, alternative) <= time
                        })
                })
        };
        Ok(jobs.iter().position(|job| could_start(&state.entries[job])).map(|found| from + found))
    }
}

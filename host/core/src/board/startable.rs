//! Finding the next job that could start now, without a call from the policy for each that cannot.

use super::offered::Rest;
use super::planner::Planner;
use super::workspace::Sight;
use super::{Board, HORIZON, Offered};
use crate::jobs::role::Role;
use crate::line::{Lane, Trial};
use crate::matching::Demand;
use crate::slots::Room;
use crate::state::entry::Entry;
use crate::{Failure, JobId, JobSummary, Seconds, State, Time};

/// With more unscored jobs than these, scoring them is quicker than trying each in every cycle.
const TRIED_SINGLY_MAX: usize = 16;

/// Rules out jobs by their size alone. Those with a role see more than it does, and all pass.
struct Sieve {
    room: Room,
    /// What another job leaves at its time, and the longest walltime that is over by then.
    spare: Option<(Room, Option<Seconds>)>,
}

impl Sieve {
    /// The longest walltime with which the demand passes.
    #[inline]
    fn longest(&self, demand: &Demand) -> Option<Seconds> {
        match &self.spare {
            _ if !self.room.could_hold(demand) => None,
            Some((spare, longest)) if !spare.could_hold(demand) => *longest,
            _ => Some(Seconds::MAX),
        }
    }

    #[inline]
    fn passes(&self, entry: &Entry) -> bool {
        entry.role.is_some()
            || (0..).zip(&entry.demands).any(|(alternative, demand)| {
                let longest = demand.as_ref().ok().and_then(|demand| self.longest(demand));
                longest.is_some_and(|longest| entry.walltime(alternative) <= longest)
            })
    }

    /// A lane goes by the walltime of the first alternative, which says nothing of the others.
    fn longest_in(&self, lane: &Lane) -> Option<Seconds> {
        match lane.plain_demands() {
            None => Some(Seconds::MAX),
            Some([Ok(only)]) => self.longest(only),
            Some(all) => {
                all.iter().flatten().find_map(|it| self.longest(it)).and(Some(Seconds::MAX))
            }
        }
    }
}

impl Planner {
    fn sieve(&mut self, state: &State, beside: Option<(&Entry, Time)>) -> Sieve {
        let slots = &self.workspace.view(&self.bookings, Role::plain(), Sight::Usual).0.slots;
        let spare = beside.filter(|(other, _)| other.role.is_none()).map(|(other, time)| {
            let time = time.clamp(state.now, HORIZON);
            let longest = (time - state.now - Time::from(state.guard)).min(Seconds::MAX.into());
            let demands = other.demands.iter().flatten().map(AsRef::as_ref);
            (slots.room_at(time).beside(demands), longest.try_into().ok())
        });
        Sieve { room: slots.room_at(state.now), spare }
    }

    fn could_start(&mut self, sieve: &Sieve, entry: &Entry) -> bool {
        let now = self.bookings.state.now;
        sieve.passes(entry)
            && self.bookings.position(entry.job.id).is_none()
            && self.offer(entry, now, now).is_some()
    }

    /// Whether the job could start now, or might once others are booked for later.
    fn trial(&mut self, sieve: &Sieve, entry: &Entry, lane: Option<&Lane>) -> Trial {
        let state = &self.bookings.state;
        let now = state.now;
        if !sieve.passes(entry) {
            Trial::No
        } else if state.has_limits() || entry.demands.iter().flatten().any(|it| it.competes) {
            self.soonest(entry, lane, now).err().unwrap_or(Trial::Yes)
        } else if self.bookings.position(entry.job.id).is_some() {
            Trial::No
        } else if self.offer(entry, now, now).is_some() {
            Trial::Yes
        } else {
            lane.map_or(Trial::No, Lane::if_too_long)
        }
    }

    fn might_start(&mut self, sieve: &Sieve, entry: &Entry) -> bool {
        self.trial(sieve, entry, None) == Trial::Yes
    }

    /// False only if none of the jobs could start now, whatever is booked for later.
    pub(super) fn has_startable(&mut self, state: &State, jobs: &Offered) -> bool {
        let (sieve, entry) = (self.sieve(state, None), |job| &state.entries[&job]);
        match jobs.all() {
            Rest::Listed(jobs) => jobs.iter().any(|&it| self.might_start(&sieve, entry(it))),
            Rest::Lined(line) => {
                line.unscored().len() > TRIED_SINGLY_MAX
                    || line.unscored().any(|job| self.might_start(&sieve, entry(job)))
                    || line.has_startable(
                        |it| sieve.longest_in(it),
                        |it, lane| self.trial(&sieve, entry(it), Some(lane)),
                    )
            }
        }
    }
}

impl Board {
    /// The position, among the jobs that the policy was given, of the first from `from` on that has
    /// no booking and could start now. It may pass over jobs whose size alone would leave `beside`
    /// no room at its time.
    pub fn next_startable(
        &mut self,
        from: usize,
        beside: Option<(JobId, Time)>,
    ) -> Result<Option<usize>, Failure> {
        let sieve = self.sieve(beside)?;
        let mut rest = self.jobs.given().get(from..).unwrap_or_default().iter();
        let found = rest.position(|job| self.planner.could_start(&sieve, &self.state.entries[job]));
        Ok(found.map(|found| from + found))
    }

    /// The same among all jobs of the call, from the first or from the one that follows `after`. It
    /// also finds those that might start now once others are booked for later.
    pub fn next_startable_job(
        &mut self,
        after: Option<JobId>,
        beside: Option<(JobId, Time)>,
    ) -> Result<Option<JobSummary>, Failure> {
        let sieve = self.sieve(beside)?;
        let (planner, entry) = (&mut self.planner, |job| &self.state.entries[&job]);
        let found = match self.jobs.behind(after)? {
            Rest::Listed(jobs) => {
                jobs.iter().copied().find(|&it| planner.might_start(&sieve, entry(it)))
            }
            Rest::Lined(line) => {
                let trial = |job, lane: &Lane| planner.trial(&sieve, entry(job), Some(lane));
                line.next_startable(after, |lane| sieve.longest_in(lane), trial)
            }
        };
        Ok(found.map(|job| self.state.summary_of(entry(job))))
    }

    /// Whether a job of this call could start now, with nothing else booked.
    pub(crate) fn could_start_any(&mut self) -> Result<bool, Failure> {
        let (now, mut last) = (self.state.now, None);
        while let Some(job) = self.next_startable_job(last, None)? {
            if self.earliest(job.id, now, Some(now))?.is_some() {
                return Ok(true);
            }
            last = Some(job.id);
        }
        Ok(false)
    }

    fn sieve(&mut self, beside: Option<(JobId, Time)>) -> Result<Sieve, Failure> {
        let other =
            beside.map(|(job, _)| self.call.unbooked(&self.state, &self.planner.bookings, job));
        let beside = other.transpose()?.zip(beside.map(|(_, time)| time));
        Ok(self.planner.sieve(&self.state, beside))
    }
}

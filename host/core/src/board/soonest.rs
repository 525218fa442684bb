//! How soon a job could start at best, so that a policy can pass over those that are too late to matter.

use super::fit::Allowance;
use super::planner::Planner;
use super::workspace::Sight;
use super::{Board, HORIZON};
use crate::line::{Lane, Trial};
use crate::state::entry::Entry;
use crate::{Failure, JobId, JobSummary, Time};

impl Planner {
    /// When its upstream jobs let the job start, if it could be booked by `latest` for all but room.
    /// Or else what follows for its lane.
    #[inline]
    fn clearance(
        &mut self,
        entry: &Entry,
        lane: Option<&Lane>,
        latest: Time,
    ) -> Result<Time, Trial> {
        let in_time = |ready: Result<Time, JobId>| ready.ok().filter(|&ready| ready <= latest);
        if let Some(set) = lane.and_then(Lane::awaited) {
            in_time(self.readiness.of_set(set, &self.bookings)).ok_or(Trial::NorOfItsLane)?;
        }
        let ready = in_time(self.readiness.of(entry, &self.bookings))
            .filter(|_| self.bookings.position(entry.job.id).is_none())
            .ok_or(Trial::No)?;
        let state = &self.bookings.state;
        let is_crowded = state.tree.has_limits
            && Allowance::of(self.workspace.counters(&self.bookings), entry)
                .is_some_and(|allowance| allowance.is_crowded(state, entry));
        if is_crowded { Err(lane.map_or(Trial::No, Lane::if_crowded)) } else { Ok(ready) }
    }

    /// A time up to `latest` before which no booking for later lets the job start, or else what follows
    /// for its lane.
    pub(super) fn soonest(
        &mut self,
        entry: &Entry,
        lane: Option<&Lane>,
        latest: Time,
    ) -> Result<Time, Trial> {
        let ready = self.clearance(entry, lane, latest)?;
        // A container may yet make room for it, or its booking may change which gang has its turn.
        let is_open = entry.role().inner.is_some() || entry.job.is_placeholder();
        if is_open && latest > self.bookings.state.now {
            return Ok(ready);
        }
        let (view, counters) = self.workspace.view(&self.bookings, entry.role(), Sight::Usual);
        let (allowance, state) = (Allowance::of(counters, entry), &self.bookings.state);
        let each = (0..).zip(&entry.demands).filter_map(|(alternative, demand)| {
            let terms = (&**demand.as_ref().ok()?, state.length(entry, alternative));
            view.soonest(state, allowance, terms, ready..=latest)
        });
        each.min().ok_or_else(|| lane.map_or(Trial::No, Lane::if_too_long))
    }
}

impl Board {
    /// The first job of this call, or the first behind `after`, that is not booked and that no
    /// `max_running` bars, and whose upstream jobs all run or are booked.
    pub fn next_bookable_job(
        &mut self,
        after: Option<JobId>,
    ) -> Result<Option<JobSummary>, Failure> {
        let entry = |job| &self.state.entries[&job];
        let found = self.jobs.next_passing(after, |job, lane| {
            self.planner.clearance(entry(job), lane, Time::MAX).err().unwrap_or(Trial::Yes)
        })?;
        Ok(found.map(|job| self.state.summary_of(entry(job))))
    }

    /// The same among the jobs that might start before `time`. With it comes a
    /// time before which it cannot, whatever else is booked for later.
    pub fn next_job_before(
        &mut self,
        after: Option<JobId>,
        time: Time,
    ) -> Result<Option<(JobSummary, Time)>, Failure> {
        let (entry, mut soonest) = (|job| &self.state.entries[&job], Err(Trial::No));
        let latest = time.saturating_sub(1).min(HORIZON);
        let found = self.jobs.next_passing(after, |job, lane| {
            soonest = self.planner.soonest(entry(job), lane, latest);
            soonest.err().unwrap_or(Trial::Yes)
        })?;
        Ok(found.map(|job| self.state.summary_of(entry(job))).zip(soonest.ok()))
    }
}

//! How soon a job could start at best, so that a policy can pass over those that are too late to matter.

use std::ops::RangeInclusive;

use super::fit::Allowance;
use super::planner::Planner;
use super::workspace::Sight;
use super::{Board, HORIZON};
use crate::line::{Lane, Trial};
use crate::quota::Size;
use crate::state::entry::Entry;
use crate::{Failure, JobId, JobSummary, Time};

/// Whether no booking can help the job to an earlier start. A container makes room for inner jobs,
/// parts that compete may fit only with less free, and a placeholder may change which gang has its turn.
fn only_loses(entry: &Entry) -> bool {
    entry.role().inner.is_none()
        && !entry.job.is_placeholder()
        && entry.demands.iter().flatten().all(|demand| !demand.competes)
}

impl Planner {
    /// The first of `starts` at which any alternative fits, with its smallest match within the quotas.
    fn first_possible(&mut self, entry: &Entry, starts: RangeInclusive<Time>) -> Option<Time> {
        let (view, counters) = self.workspace.view(&self.bookings, entry.role(), Sight::Usual);
        let (allowance, state) = (Allowance::of(counters, entry), &self.bookings.state);
        let (from, latest) = starts.into_inner();
        let each = (0..).zip(&entry.demands).filter_map(|(alternative, demand)| {
            let (demand, length) = (demand.as_ref().ok()?, state.length(entry, alternative));
            let found = match allowance {
                Some(allowance) => {
                    let least = Size::least(state, demand, length);
                    view.first_of_least_size(allowance, demand, least, from, latest)
                }
                None if view.slots.counts_tell(demand, from) => {
                    return view.slots.first_with_room(demand, from, latest);
                }
                None => view.search.earliest(&view.slots, demand, length, from..=latest),
            };
            found.map(|(start, _)| start)
        });
        each.min()
    }

    fn is_crowded(&mut self, entry: &Entry) -> bool {
        Allowance::of(self.workspace.counters(&self.bookings), entry)
            .is_some_and(|allowance| allowance.is_crowded(&self.bookings.state, entry))
    }

    /// What follows for its lane if an unbooked job that is ready cannot start now.
    pub(super) fn refusal(&mut self, entry: &Entry) -> Trial {
        let now = self.bookings.state.now;
        if self.is_crowded(entry) {
            return Trial::NorOfItsLane;
        }
        let is_limited = Allowance::of(self.workspace.counters(&self.bookings), entry).is_some();
        match &entry.demands[..] {
            [Ok(only)] if only.competes => Trial::No,
            // A quota that refuses the lowest units may allow those that a longer job would get.
            [Ok(_)] if !is_limited || self.first_possible(entry, now..=now).is_none() => {
                Trial::NorLonger
            }
            _ => Trial::No,
        }
    }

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
        if self.bookings.state.tree.has_limits && self.is_crowded(entry) {
            return Err(if_uniform(lane, Trial::NorOfItsLane));
        }
        Ok(ready)
    }

    /// A time up to `latest` before which no further booking lets the job start, or else what follows
    /// for its lane.
    fn soonest(&mut self, entry: &Entry, lane: Option<&Lane>, latest: Time) -> Result<Time, Trial> {
        let ready = self.clearance(entry, lane, latest)?;
        if !only_loses(entry) {
            return Ok(ready);
        }
        // A lane goes by the walltime of the first alternative, which says nothing of the others.
        let refusal = if entry.demands.len() == 1 { Trial::NorLonger } else { Trial::No };
        self.first_possible(entry, ready..=latest).ok_or(if_uniform(lane, refusal))
    }
}

fn if_uniform(lane: Option<&Lane>, refusal: Trial) -> Trial {
    if lane.is_some_and(Lane::is_uniform) { refusal } else { Trial::No }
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

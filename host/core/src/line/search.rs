//! Reading a line that has been scored, from any job on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::ticket::{Rank, Ticket};
use super::{Lane, Line, Section};
use crate::{JobId, JobSummary, Seconds, State};

/// A step to the next job costs about as much as a look at so many lanes.
const LANES_PER_STEP: usize = if cfg!(test) { 64 } else { 2 };

/// Whether a job is what a search looks for, such as one that could start now.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trial {
    Yes,
    No,
    /// And neither is a job of its lane that is as long or longer.
    NorLonger,
    /// And neither is a task of its lane that is of the same job.
    NorOfItsJob,
    NorOfItsLane,
}

impl Trial {
    /// The next ticket of the lane that is worth trying, and the longest walltime that is, where that
    /// was `most`.
    fn next<'a>(
        self,
        lane: &'a Lane,
        ticket: &Ticket,
        most: Seconds,
    ) -> Option<(&'a Ticket, Seconds)> {
        let (after, most) = match self {
            Self::Yes | Self::No => (*ticket, most),
            Self::NorLonger => (*ticket, ticket.walltime.saturating_sub(1)),
            Self::NorOfItsJob => (ticket.after_its_job(), most),
            Self::NorOfItsLane => return None,
        };
        lane.first_within(Some(&after), most)
    }
}

impl Lane {
    #[inline]
    fn first_within(&self, after: Option<&Ticket>, most: Seconds) -> Option<(&Ticket, Seconds)> {
        Some((self.tickets.first_within(after, most)?, most))
    }
}

/// Sections of one rank, and the ticket after which they are read.
struct Tier<'a> {
    line: &'a Line,
    sections: &'a [usize],
    after: Option<&'a Ticket>,
}

impl<'a> Tier<'a> {
    fn sections(&self) -> impl Iterator<Item = &'a Section> + use<'a> {
        let line = self.line;
        self.sections.iter().map(move |&section| &line.sections[section])
    }

    /// The first job that passes the trial. No lane is tried on a walltime above its `longest`.
    fn first_passing(
        &self,
        only_ready: bool,
        longest: &impl Fn(&Lane) -> Option<Seconds>,
        trial: &mut impl FnMut(JobId, &Lane) -> Trial,
    ) -> Option<JobId> {
        let lanes = &self.line.lanes;
        let head = |lane: usize, (ticket, most)| Reverse((ticket, lane, most));
        let sections = self.sections().filter(|it| it.kind.is_ready || !only_ready);
        let all = sections.flat_map(|section| &section.lanes);
        let firsts = all.filter_map(|&lane| {
            Some(head(lane, lanes[lane].first_within(self.after, longest(&lanes[lane])?)?))
        });
        let mut heads = BinaryHeap::from_iter(firsts);
        loop {
            let Reverse((ticket, lane, most)) = heads.pop()?;
            let trial = trial(ticket.job, &lanes[lane]);
            if trial == Trial::Yes {
                return Some(ticket.job);
            }
            heads.extend(trial.next(&lanes[lane], ticket, most).map(|next| head(lane, next)));
        }
    }
}

impl Line {
    pub(crate) fn contains(&self, job: JobId) -> bool {
        self.places.contains_key(&job)
    }

    /// The first `most` jobs.
    pub(crate) fn front(&self, state: &State, most: usize) -> Vec<JobSummary> {
        let mut jobs = Vec::with_capacity(most.min(self.len()));
        for tier in self.tiers(None) {
            let left @ 1.. = most - jobs.len() else { break };
            let each = tier.sections().flat_map(|section| section.tickets.iter().take(left));
            let mut tickets = SmallVec::<[_; 4]>::from_iter(each);
            tickets.sort();
            let entries = tickets.iter().take(left).map(|ticket| &state.entries[&ticket.job]);
            jobs.extend(entries.map(|entry| state.summary_of(entry)));
        }
        jobs
    }

    /// The job that follows `after`, which is in the line.
    pub(crate) fn next(&self, after: Option<JobId>, only_ready: bool) -> Option<JobId> {
        self.tiers(after).find_map(|tier| {
            let sections = tier.sections().filter(|it| it.kind.is_ready || !only_ready);
            let firsts = sections.filter_map(|it| it.tickets.first_within(tier.after, u32::MAX));
            Some(firsts.min()?.job)
        })
    }

    /// The first job behind `after` that passes the trial. `longest` is the longest walltime with
    /// which a lane's jobs might.
    pub(crate) fn next_startable(
        &self,
        after: Option<JobId>,
        longest: impl Fn(&Lane) -> Option<Seconds>,
        mut trial: impl FnMut(JobId, &Lane) -> Trial,
    ) -> Option<JobId> {
        self.tiers(after).find_map(|tier| tier.first_passing(true, &longest, &mut trial))
    }

    /// The first job behind `after` that passes the trial, ready or not. The trial is also given the
    /// job's lane, whenever that could be passed over.
    pub(crate) fn next_passing(
        &self,
        mut after: Option<JobId>,
        mut trial: impl FnMut(JobId, Option<&Lane>) -> Trial,
    ) -> Option<JobId> {
        // A search looks at every lane, so it pays only where it passes over many jobs.
        for _ in 0..self.lanes.len().div_ceil(LANES_PER_STEP) {
            let job = self.next(after, false)?;
            if trial(job, None) == Trial::Yes {
                return Some(job);
            }
            after = Some(job);
        }
        let (any, mut trial) =
            (|_: &Lane| Some(Seconds::MAX), |job, lane: &Lane| trial(job, Some(lane)));
        self.tiers(after).find_map(|tier| tier.first_passing(false, &any, &mut trial))
    }

    /// Whether any job with a place passes the trial. The sections need not be ranked.
    pub(crate) fn has_startable(
        &self,
        longest: impl Fn(&Lane) -> Option<Seconds>,
        mut trial: impl FnMut(JobId, &Lane) -> Trial,
    ) -> bool {
        let sections = self.ranked.iter().map(|&section| &self.sections[section]);
        sections.filter(|it| it.kind.is_ready).flat_map(|it| &it.lanes).any(|&lane| {
            let lane = &self.lanes[lane];
            let mut next = longest(lane).and_then(|most| lane.first_within(None, most));
            while let Some((ticket, most)) = next {
                match trial(ticket.job, lane) {
                    Trial::Yes => return true,
                    trial => next = trial.next(lane, ticket, most),
                }
            }
            false
        })
    }

    fn tiers(&self, after: Option<JobId>) -> impl Iterator<Item = Tier<'_>> {
        let (place, rank) =
            (after.map(|job| &self.places[&job]), |it: usize| self.sections[it].rank);
        let from = place.map_or(Rank::OVERDUE, |place| rank(place.section as usize));
        let rest = &self.ranked[self.ranked.partition_point(|&section| rank(section) < from)..];
        let mut after = place.map(|place| &place.ticket);
        let tiers = rest.chunk_by(move |&a, &b| rank(a) == rank(b));
        tiers.map(move |sections| Tier { line: self, sections, after: after.take() })
    }
}

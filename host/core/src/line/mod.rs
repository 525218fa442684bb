//! The jobs of one group of queues, kept in their order from cycle to cycle.
//!
//! A line has *sections*, whose jobs are alike in what may move them all at once: being overdue, and
//! under [`Scoring::ByOwner`] their owner. The sections are ranked, and those that tie are read as one.
//! Each job also stands in a [`Lane`], by which a search passes over what cannot start or be booked.

mod lane;
mod search;
mod ticket;

use foldhash::HashMap;
use slab::Slab;

pub(crate) use lane::Lane;
pub(crate) use search::Trial;

use crate::collections::{IdMap, SortedList};
use crate::state::entry::Entry;
use crate::{JobId, JobSummary, Scoring, Seconds, State, Symbol};
use lane::Likeness;
use ticket::{Rank, Ticket};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Kind {
    /// The user, project and queue, if they decide the score.
    owner: Option<[Symbol; 3]>,
    is_ready: bool,
    is_overdue: bool,
}

#[derive(Debug)]
struct Section {
    kind: Kind,
    rank: Rank,
    tickets: SortedList<Ticket>,
    lanes: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    ticket: Ticket,
    section: u32,
    lane: u32,
    queue: Symbol,
}

#[derive(Debug)]
pub(crate) struct Line {
    scoring: Scoring,
    wait_limit: Option<Seconds>,
    places: IdMap<JobId, Place>,
    /// The jobs that have no place until they have a score, each with its queue.
    unscored: Vec<(JobId, Symbol)>,
    /// How many jobs of each queue it has, those included.
    queues: Vec<(Symbol, usize)>,
    sections: Slab<Section>,
    sections_by_kind: HashMap<Kind, usize>,
    /// The sections, which are by rank once the line is [scored](Self::score).
    ranked: Vec<usize>,
    lanes: Slab<Lane>,
    lanes_by_likeness: HashMap<(usize, Likeness), usize>,
}

impl Line {
    pub(crate) fn new(scoring: Scoring, wait_limit: Option<Seconds>) -> Self {
        Self {
            scoring,
            wait_limit,
            places: IdMap::default(),
            unscored: Vec::new(),
            queues: Vec::new(),
            sections: Slab::new(),
            sections_by_kind: HashMap::default(),
            ranked: Vec::new(),
            lanes: Slab::new(),
            lanes_by_likeness: HashMap::default(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.queues.iter().map(|&(_, jobs)| jobs).sum()
    }

    pub(crate) fn queues(&self) -> impl Iterator<Item = Symbol> {
        self.queues.iter().map(|&(queue, _)| queue)
    }

    pub(crate) fn unscored(&self) -> impl ExactSizeIterator<Item = JobId> {
        self.unscored.iter().map(|&(job, _)| job)
    }

    /// The job is not in the line.
    pub(crate) fn add(&mut self, state: &State, entry: &Entry) {
        match self.queues.iter_mut().find(|(queue, _)| *queue == entry.queue) {
            Some((_, jobs)) => *jobs += 1,
            None => self.queues.push((entry.queue, 1)),
        }
        if self.scoring == Scoring::Lasting
            && !state.is_overdue(entry.job.submitted, self.wait_limit)
        {
            self.unscored.push((entry.job.id, entry.queue));
        } else {
            self.insert(state, entry, Rank::EVEN);
        }
    }

    /// The job need not be in the line.
    pub(crate) fn remove(&mut self, job: JobId) {
        let Some(Place { ticket, section, lane, queue }) = self.places.remove(&job) else {
            if let Some(index) = self.unscored.iter().position(|&(its, _)| its == job) {
                let (_, queue) = self.unscored.swap_remove(index);
                self.count_out(queue);
            }
            return;
        };
        self.count_out(queue);
        let (number, section) = (section as usize, &mut self.sections[section as usize]);
        let lane = lane as usize;
        self.lanes[lane].tickets.remove(&ticket);
        if self.lanes[lane].tickets.is_empty() {
            self.lanes_by_likeness.remove(&(number, self.lanes.remove(lane).likeness));
            section.lanes.retain(|&other| other != lane);
        }
        section.tickets.remove(&ticket);
        if section.tickets.is_empty() {
            self.sections_by_kind.remove(&self.sections.remove(number).kind);
            self.ranked.retain(|&other| other != number);
        }
    }

    /// Takes out the jobs that have no score, each with its queue.
    pub(crate) fn take_unscored(&mut self) -> Vec<(JobId, Symbol)> {
        let unscored = std::mem::take(&mut self.unscored);
        unscored.iter().for_each(|&(_, queue)| self.count_out(queue));
        unscored
    }

    /// The jobs that the `order` policy must be asked about, in order of submission.
    pub(crate) fn questions(&self, state: &State) -> Vec<JobSummary> {
        let firsts = self.sections.iter().filter(|(_, it)| it.kind.owner.is_some());
        let firsts = firsts.filter_map(|(_, section)| Some(section.tickets.first()?.job));
        by_arrival(state, firsts.chain(self.unscored()))
    }

    /// Takes in one score for each of the [`Self::questions`].
    pub(crate) fn score(&mut self, state: &State, jobs: &[JobSummary], scores: &[f64]) {
        self.unscored.clear();
        for (job, &score) in jobs.iter().zip(scores) {
            if self.scoring == Scoring::Lasting {
                self.insert(state, &state.entries[&job.id], Rank::of(score));
                continue;
            }
            let section = &mut self.sections[self.places[&job.id].section as usize];
            if !section.kind.is_overdue {
                section.rank = Rank::of(score);
            }
        }
        self.ranked.sort_by_key(|&section| self.sections[section].rank);
    }

    /// All its jobs, in order of submission.
    pub(crate) fn by_arrival(&self, state: &State) -> Vec<JobSummary> {
        by_arrival(state, self.places.values().map(|it| it.ticket.job).chain(self.unscored()))
    }

    fn count_out(&mut self, queue: Symbol) {
        self.queues.retain_mut(|(its, jobs)| {
            *jobs -= usize::from(*its == queue);
            *jobs > 0
        });
    }

    fn insert(&mut self, state: &State, entry: &Entry, rank: Rank) {
        let Entry { user, project, queue, .. } = *entry;
        let kind = Kind {
            owner: (self.scoring == Scoring::ByOwner).then_some([user, project, queue]),
            is_ready: state.dependencies.are_open(entry),
            is_overdue: state.is_overdue(entry.job.submitted, self.wait_limit),
        };
        let number = *self.sections_by_kind.entry(kind).or_insert_with(|| {
            let rank = if kind.is_overdue { Rank::OVERDUE } else { Rank::EVEN };
            let (tickets, lanes) = Default::default();
            self.ranked.push(self.sections.insert(Section { kind, rank, tickets, lanes }));
            self.ranked[self.ranked.len() - 1]
        });
        let (ticket, section) = (Ticket::of(entry, rank), &mut self.sections[number]);
        section.tickets.insert(ticket);
        let likeness = match kind.is_ready {
            true => Likeness::of_ready(state, entry),
            false => Likeness::of_unready(state, entry),
        };
        let lane =
            *self.lanes_by_likeness.entry((number, likeness)).or_insert_with_key(|(_, it)| {
                section.lanes.push(self.lanes.insert(Lane::of(entry, it.clone())));
                section.lanes[section.lanes.len() - 1]
            });
        self.lanes[lane].tickets.insert(ticket);
        let (section, lane) = (number as u32, lane as u32);
        self.places.insert(ticket.job, Place { ticket, section, lane, queue });
    }
}

fn by_arrival(state: &State, jobs: impl Iterator<Item = JobId>) -> Vec<JobSummary> {
    let mut summaries = Vec::from_iter(jobs.map(|job| state.summary_of(&state.entries[&job])));
    summaries.sort_by_cached_key(|job| (state.entries[&job.id].job.arrival(), job.id));
    summaries
}

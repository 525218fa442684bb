//! Choosing which of a group's ordered jobs its `place` policy is given.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use crate::dependencies::sets::DependencySetId;
use crate::state::entry::Entry;
use crate::{Board, JobId, JobSummary, State};

/// The first `queue_depth` jobs that could be planned, without the gangs that wait their turn.
pub(super) struct Shortlist<'a> {
    ordered: &'a [JobSummary],
    depth: Option<u32>,
    /// Each gang that is left out, with the rival that it waits for.
    waiting_gangs: HashMap<JobId, JobId>,
    jobs: Cow<'a, [JobSummary]>,
    /// How many of the ordered jobs were looked at before the depth was reached.
    reached: usize,
}

impl<'a> Shortlist<'a> {
    pub(super) fn new(
        state: &State,
        ordered: &'a [JobSummary],
        depth: Option<u32>,
        board: &mut Board,
    ) -> Self {
        let (waiting_gangs, jobs) = (HashMap::default(), Cow::Borrowed(ordered));
        let mut shortlist = Self { ordered, depth, waiting_gangs, jobs, reached: ordered.len() };
        if depth.is_some_and(|depth| (depth as usize) < ordered.len()) {
            shortlist.choose(state, board);
        }
        shortlist
    }

    pub(super) fn jobs(&self) -> &[JobSummary] {
        &self.jobs
    }

    /// The jobs that were looked at, whether or not they are on the list.
    pub(super) fn within_depth(&self) -> &'a [JobSummary] {
        &self.ordered[..self.reached]
    }

    pub(super) fn beyond_depth(&self) -> &'a [JobSummary] {
        &self.ordered[self.reached..]
    }

    /// The gang that this job waits for, if it is a placeholder that was left out.
    pub(super) fn rival_of(&self, entry: &Entry) -> Option<JobId> {
        self.waiting_gangs.get(&entry.job.placeholder_of()?).copied()
    }

    /// Leaves out these gangs too. The board has nothing of this group booked.
    pub(super) fn leave_out(
        &mut self,
        state: &State,
        gangs: Vec<(JobId, JobId)>,
        board: &mut Board,
    ) {
        self.waiting_gangs.extend(gangs);
        self.choose(state, board);
    }

    fn choose(&mut self, state: &State, board: &mut Board) {
        let depth = self.depth.map(|depth| depth as usize).filter(|&it| it < self.ordered.len());
        let (mut jobs, mut ahead) = (Vec::new(), Ahead::default());
        self.reached = 0;
        for job in self.ordered {
            if Some(jobs.len()) == depth {
                break;
            }
            self.reached += 1;
            let entry = &state.entries[&job.id];
            if self.rival_of(entry).is_none()
                && (depth.is_none() || ahead.admit(state, entry, board))
            {
                jobs.push(*job);
            }
        }
        self.jobs = Cow::Owned(jobs);
    }
}

/// The jobs that are on the list so far. Later ones may be planned behind them, or inside them.
#[derive(Default)]
struct Ahead<'a> {
    jobs: HashSet<JobId>,
    containers: HashSet<&'a str>,
    /// For each set of dependencies, the first link that was not found to lead to a booked job.
    links_seen: HashMap<DependencySetId, usize>,
}

impl<'a> Ahead<'a> {
    /// Adds the job if it could be planned in this cycle.
    fn admit(&mut self, state: &State, entry: &'a Entry, board: &mut Board) -> bool {
        let role = entry.role();
        let has_container = role.inner.as_deref().is_some_and(|it| self.containers.contains(it));
        let could_be_planned = self.has_upstreams(state, entry, board)
            && (has_container || board.has_room_some_time(entry));
        if could_be_planned {
            self.jobs.insert(entry.job.id);
            self.containers.extend(role.container.as_deref());
        }
        could_be_planned
    }

    fn has_upstreams(&mut self, state: &State, entry: &Entry, board: &Board) -> bool {
        for &id in entry.dependency_sets() {
            let (set, next) = (state.dependencies.get(id), self.links_seen.entry(id).or_default());
            for &link in set.behind.range(*next..) {
                let on = set.links[link].on;
                if !self.jobs.contains(&on) && !board.holds_units_for(on) {
                    return false;
                }
                *next = link + 1;
            }
        }
        true
    }
}

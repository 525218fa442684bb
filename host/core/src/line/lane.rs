//! Jobs that a search can pass over at once.

use std::sync::Arc;

use smallvec::SmallVec;

use super::search::Trial;
use super::ticket::Ticket;
use crate::collections::SortedList;
use crate::dependencies::sets::DependencySetId;
use crate::jobs::role::Role;
use crate::matching::DemandId;
use crate::matching::demands::Compiled;
use crate::state::entry::Entry;
use crate::{State, Symbol};

/// A dependency set with fewer jobs gets no lane, lest there be about as many lanes as jobs.
const SHARERS_MIN: usize = if cfg!(test) { 2 } else { 64 };

/// What the jobs of a lane have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Likeness {
    /// A dependency set that many jobs wait for.
    awaited: Option<DependencySetId>,
    /// `None` if they also wait for other sets, which tell them apart anyway.
    needs: Option<Needs>,
}

/// All that the board goes by, but for walltimes and dependencies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Needs {
    demands: SmallVec<[Option<DemandId>; 1]>,
    role: Option<Arc<Role>>,
    /// What quotas go by, if there are any.
    account: Option<[Symbol; 4]>,
    /// Whether they are tasks, where those of one job count once toward a `max_running`.
    are_tasks: bool,
}

impl Likeness {
    pub(super) fn of_ready(state: &State, entry: &Entry) -> Self {
        Self { awaited: None, needs: Some(Needs::of(state, entry)) }
    }

    pub(super) fn of_unready(state: &State, entry: &Entry) -> Self {
        let is_shared = |&set: &DependencySetId| {
            let set = state.dependencies.get(set);
            set.jobs.len() >= SHARERS_MIN && !set.behind.is_empty()
        };
        let awaited = entry.dependency_sets().iter().copied().find(is_shared);
        let is_all = awaited.is_some() && entry.dependency_sets().len() == 1;
        Self { awaited, needs: is_all.then(|| Needs::of(state, entry)) }
    }
}

impl Needs {
    fn of(state: &State, entry: &Entry) -> Self {
        let is_task = || entry.job.group().is_some() || entry.is_member;
        Self {
            demands: entry.demands.iter().map(|it| Some(it.as_ref().ok()?.id)).collect(),
            role: entry.role.clone(),
            account: state.has_limits().then(|| entry.account()),
            are_tasks: state.tree.has_limits && is_task(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Lane {
    pub(super) likeness: Likeness,
    demands: SmallVec<[Compiled; 1]>,
    pub(super) tickets: SortedList<Ticket>,
}

impl Lane {
    pub(super) fn of(entry: &Entry, likeness: Likeness) -> Self {
        Self { likeness, demands: entry.demands.clone(), tickets: SortedList::default() }
    }

    /// One for each alternative of its jobs, if they have the same and no role.
    pub(crate) fn plain_demands(&self) -> Option<&[Compiled]> {
        matches!(self.likeness.needs, Some(Needs { role: None, .. })).then_some(&self.demands)
    }

    /// What follows if one of its jobs finds no room in time. A lane goes by the walltime of the first
    /// alternative, which says nothing of the others.
    pub(crate) fn if_too_long(&self) -> Trial {
        match self.likeness.needs {
            Some(_) if self.demands.len() == 1 => Trial::NorLonger,
            _ => Trial::No,
        }
    }

    /// What follows if a `max_running` bars one of its jobs.
    pub(crate) fn if_crowded(&self) -> Trial {
        match self.likeness.needs {
            Some(Needs { are_tasks: false, .. }) => Trial::NorOfItsLane,
            _ => Trial::NorOfItsJob,
        }
    }

    /// A dependency set that all its jobs are in.
    pub(crate) fn awaited(&self) -> Option<DependencySetId> {
        self.likeness.awaited
    }
}

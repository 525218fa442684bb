//! Jobs that a search can pass over at once.

use std::sync::Arc;

use smallvec::SmallVec;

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

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Likeness {
    /// The board can tell these jobs apart only by their walltimes.
    Ready {
        demands: SmallVec<[Option<DemandId>; 1]>,
        role: Option<Arc<Role>>,
        /// What quotas go by, if there are any.
        account: Option<[Symbol; 4]>,
    },
    /// These are behind upstream jobs, and if many are behind the same ones, this is their set.
    Behind(Option<DependencySetId>),
}

impl Likeness {
    pub(super) fn of_ready(state: &State, entry: &Entry) -> Self {
        Self::Ready {
            demands: entry.demands.iter().map(|it| Some(it.as_ref().ok()?.id)).collect(),
            role: entry.role.clone(),
            account: state.has_limits().then(|| entry.account()),
        }
    }

    pub(super) fn of_unready(state: &State, entry: &Entry) -> Self {
        let is_shared = |&set: &DependencySetId| {
            let set = state.dependencies.get(set);
            set.jobs.len() >= SHARERS_MIN && !set.behind.is_empty()
        };
        Self::Behind(entry.dependency_sets().iter().copied().find(is_shared))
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

    /// One for each alternative of its jobs, unless they have a role.
    pub(crate) fn plain_demands(&self) -> Option<&[Compiled]> {
        matches!(self.likeness, Likeness::Ready { role: None, .. }).then_some(&self.demands)
    }

    /// A dependency set that all its jobs are in.
    pub(super) fn awaited(&self) -> Option<DependencySetId> {
        match self.likeness {
            Likeness::Behind(set) => set,
            Likeness::Ready { .. } => None,
        }
    }
}

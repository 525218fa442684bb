//! Ready jobs that the board can tell apart only by their walltimes.

use std::sync::Arc;

use smallvec::SmallVec;

use super::ticket::Ticket;
use crate::collections::SortedList;
use crate::jobs::role::Role;
use crate::matching::DemandId;
use crate::matching::demands::Compiled;
use crate::state::entry::Entry;
use crate::{State, Symbol};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Likeness {
    demands: SmallVec<[Option<DemandId>; 1]>,
    role: Option<Arc<Role>>,
    /// What quotas go by, if there are any.
    account: Option<[Symbol; 4]>,
}

impl Likeness {
    pub(super) fn of(state: &State, entry: &Entry) -> Self {
        Self {
            demands: entry.demands.iter().map(|it| Some(it.as_ref().ok()?.id)).collect(),
            role: entry.role.clone(),
            account: state.has_limits().then(|| entry.account()),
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

    /// One for each alternative of its jobs, unless they have a role.
    pub(crate) fn plain_demands(&self) -> Option<&[Compiled]> {
        self.likeness.role.is_none().then_some(&self.demands)
    }
}

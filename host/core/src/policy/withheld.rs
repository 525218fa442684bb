//! The items of a call that the policy was not given, because they break it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Failure, JobId, Offender, Symbol, Time};

/// What a search has just found.
pub(crate) struct Offence {
    pub(crate) failure: Failure,
    pub(crate) offenders: Vec<Offender>,
    pub(crate) queues: Vec<Symbol>,
    pub(crate) barred_user: Option<Symbol>,
}

#[derive(Default)]
pub(crate) struct Withheld {
    /// Their positions among the items, ascending.
    pub(super) positions: Vec<usize>,
    /// For each whole job, its first item and how the policy failed on it; with no message, its user
    /// is barred.
    pub(crate) jobs: BTreeMap<JobId, (JobId, Option<Arc<str>>)>,
    /// When the first of them is worth a cycle for another try.
    pub(crate) retry_at: Option<Time>,
    pub(crate) offence: Option<Offence>,
    /// Whether the fallback failed on them too.
    pub(crate) is_undecided: bool,
}

impl Withheld {
    pub(crate) fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.offence.is_none()
    }

    pub(crate) fn contains(&self, position: usize) -> bool {
        self.positions.binary_search(&position).is_ok()
    }

    /// Those of the items that were withheld.
    pub(crate) fn among<I: Clone>(&self, items: &[I]) -> Vec<I> {
        self.positions.iter().map(|&position| items[position].clone()).collect()
    }

    /// Those that were not.
    pub(crate) fn others<'a, I: Clone>(&self, items: &'a [I]) -> Cow<'a, [I]> {
        if self.is_empty() {
            return Cow::Borrowed(items);
        }
        let others = items.iter().enumerate().filter(|&(position, _)| !self.contains(position));
        others.map(|(_, item)| item.clone()).collect()
    }

    /// One answer for each item, from the policy's for the others and from those for the withheld.
    pub(crate) fn merge<T>(&self, others: Vec<T>, own: impl IntoIterator<Item = T>) -> Vec<T> {
        if self.is_empty() {
            return others;
        }
        let (count, mut own) = (others.len() + self.positions.len(), own.into_iter());
        let mut others = others.into_iter();
        let next = |position| if self.contains(position) { own.next() } else { others.next() };
        (0..count).filter_map(next).collect()
    }

    /// Adds what another call of the same policy withheld, to be reported as one.
    pub(crate) fn absorb(&mut self, other: Self) {
        for (whole, first) in other.jobs {
            self.jobs.entry(whole).or_insert(first);
        }
        self.is_undecided |= other.is_undecided;
        self.retry_at = self.retry_at.into_iter().chain(other.retry_at).min();
        match (&mut self.offence, other.offence) {
            (Some(offence), Some(later)) => {
                offence.offenders.extend(later.offenders);
                offence.queues.extend(later.queues);
                offence.barred_user = offence.barred_user.or(later.barred_user);
            }
            (offence @ None, later) => *offence = later,
            (Some(_), None) => {}
        }
    }
}

//! Finding the items on which a call failed, by trying the policy on parts of them.

use std::collections::BTreeSet;

use super::subject::{Subject, heaviest};
use crate::{Failure, JobId, State, Symbol};

/// A policy that fails on the jobs of this many users, and has passed on none, is itself at fault.
const USERS_MAX: usize = 3;
/// How many users' jobs are tried alone, in search of one that passes.
const SAMPLES: usize = 4;
/// A probe that hangs costs time by its size, so a wide split is cheaper than halving.
const PARTS: usize = 16;

/// Why a probe was not made, or came to no result.
pub(super) enum Halt {
    /// The cycle's probes, or their time, are used up.
    Exhausted,
    Interrupted(Failure),
}

/// Whether the policy fails on these items.
pub(super) type Probe<'a, I> = &'a mut dyn FnMut(&[I]) -> Result<bool, Halt>;

/// Whose fault a failure was.
pub(super) struct Finding<I> {
    /// The items that fail alone; none if the policy itself is at fault. If the probes have run out,
    /// there may be more.
    pub(super) items: Vec<I>,
    /// Whether the one item only stands for all of its user's, which fail together.
    pub(super) is_bulk: bool,
}

pub(super) struct Search<'a, I> {
    state: &'a State,
    items: &'a [I],
    probe: Probe<'a, I>,
    /// One item of each job that has been found.
    found: Vec<&'a I>,
    wholes: BTreeSet<JobId>,
}

impl<'a, I: Subject> Search<'a, I> {
    /// `suspects` are the users that the policy has failed on since it last passed.
    pub(super) fn run(
        state: &'a State,
        items: &'a [I],
        suspects: &BTreeSet<Symbol>,
        probe: Probe<'a, I>,
    ) -> Result<Finding<I>, Failure> {
        let mut search = Self { state, items, probe, found: Vec::new(), wholes: BTreeSet::new() };
        let is_bulk = match search.is_policy_sound(suspects) {
            Ok(true) if items.len() > 1 => search.split(items).and_then(|_| search.blame_bulk()),
            Ok(true) => Ok(false),
            not_sound => {
                search.found.clear();
                not_sound
            }
        };
        let items = search.found.into_iter().cloned().collect();
        match is_bulk {
            Err(Halt::Interrupted(failure)) => Err(failure),
            is_bulk => Ok(Finding { items, is_bulk: is_bulk.unwrap_or(false) }),
        }
    }

    /// If no job fails alone, one user's may be too many for the policy's limits.
    fn blame_bulk(&mut self) -> Result<bool, Halt> {
        let (state, items) = (self.state, self.items);
        let heaviest = heaviest(state, items).filter(|_| self.found.is_empty());
        let Some((user, count)) = heaviest else { return Ok(false) };
        let (own, others): (Vec<_>, Vec<_>) =
            items.iter().cloned().partition(|it| it.user(state) == user);
        if (!others.is_empty() && (self.probe)(&others)?)
            || (count <= others.len() && !(self.probe)(&own)?)
        {
            return Ok(false);
        }
        self.found.extend(items.iter().find(|item| item.user(state) == user));
        Ok(true)
    }

    /// A few jobs alone tell a broken policy from a breaking job. If they all fail and are of few
    /// users, a call about no job at all decides.
    fn is_policy_sound(&mut self, suspects: &BTreeSet<Symbol>) -> Result<bool, Halt> {
        let (state, mut users) = (self.state, BTreeSet::new());
        let firsts = self.items.iter().filter(|item| users.insert(item.user(state))).take(SAMPLES);
        for item in firsts.chain(self.items.last()) {
            if !self.is_found(item) {
                if !(self.probe)(std::slice::from_ref(item))? {
                    return Ok(true);
                }
                self.blame(item);
            }
        }
        let users = self.found.iter().map(|item| item.user(state)).chain(suspects.iter().copied());
        Ok(BTreeSet::from_iter(users).len() < USERS_MAX && !(self.probe)(&[])?)
    }

    /// Returns `false` on meeting a part that fails only as a whole, which is no job's fault.
    fn split(&mut self, items: &'a [I]) -> Result<bool, Halt> {
        for part in items.chunks(items.len().div_ceil(PARTS)) {
            let rest = Vec::from_iter(part.iter().filter(|item| !self.is_found(item)).cloned());
            if rest.is_empty() || !(self.probe)(&rest)? {
                continue;
            }
            let before = self.found.len();
            if let [only] = part {
                self.blame(only);
            } else if !self.split(part)? || self.found.len() == before {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn is_found(&self, item: &I) -> bool {
        !self.wholes.is_empty() && self.wholes.contains(&item.whole(self.state))
    }

    fn blame(&mut self, item: &'a I) {
        self.wholes.insert(item.whole(self.state));
        self.found.push(item);
    }
}

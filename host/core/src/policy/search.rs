//! Finding the items on which a call failed, by trying the policy on parts of them.

use std::collections::BTreeSet;

use super::subject::Subject;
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

pub(super) struct Search<'a, I> {
    state: &'a State,
    items: &'a [I],
    probe: Probe<'a, I>,
    /// One item of each job that has been found.
    found: Vec<&'a I>,
    wholes: BTreeSet<JobId>,
}

impl<'a, I: Subject> Search<'a, I> {
    /// The items that fail alone; none if the policy itself is at fault. If the probes run out, there
    /// may be more. `suspects` are the users that it has failed on since it last passed.
    pub(super) fn run(
        state: &'a State,
        items: &'a [I],
        suspects: &BTreeSet<Symbol>,
        probe: Probe<'a, I>,
    ) -> Result<Vec<I>, Failure> {
        let mut search = Self { state, items, probe, found: Vec::new(), wholes: BTreeSet::new() };
        let searched = match search.is_policy_sound(suspects) {
            Ok(true) if items.len() > 1 => search.split(items).map(drop),
            Ok(true) => Ok(()),
            Ok(false) | Err(Halt::Exhausted) => return Ok(Vec::new()),
            Err(halt) => Err(halt),
        };
        match searched {
            Err(Halt::Interrupted(failure)) => Err(failure),
            _ => Ok(search.found.into_iter().cloned().collect()),
        }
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

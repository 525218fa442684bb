//! Users' Unix groups. Whoever has work for `admit` policies looks them up before the daemon's thread
//! needs them, so that a slow directory service holds up no cycle.

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use slotwise_controller::Owner;

use crate::problem::{Problem, Result};
use crate::threads::lock;

/// A burst of submissions shares one lookup.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// How long a lookup serves the work that it was made for, which may have to wait for its turn.
const USABLE_FOR: Duration = Duration::from_secs(60);

struct Lookup {
    at: Instant,
    /// A failure is kept too, so that nobody is admitted on older groups.
    names: Result<Vec<String>>,
}

pub(crate) struct Groups {
    directory: fn(Owner) -> io::Result<Vec<String>>,
    lookups: Mutex<BTreeMap<Owner, Lookup>>,
}

impl Groups {
    pub(crate) fn new(directory: fn(Owner) -> io::Result<Vec<String>>) -> Self {
        Self { directory, lookups: Mutex::default() }
    }

    /// As they were last looked up. It blocks only if that was not done lately, as for work that
    /// was on its way when a swap brought the first `admit` policy.
    pub(crate) fn of(&self, owner: Owner) -> Result<Vec<String>> {
        self.no_older_than(USABLE_FOR, owner)
    }

    pub(crate) fn are_fresh(&self, owner: Owner) -> bool {
        lock(&self.lookups).get(&owner).is_some_and(|it| it.at.elapsed() < FRESH_FOR)
    }

    /// It may block.
    pub(crate) fn refresh(&self, owner: Owner) {
        let _kept_for_whoever_needs_them = self.no_older_than(FRESH_FOR, owner);
    }

    fn no_older_than(&self, age: Duration, owner: Owner) -> Result<Vec<String>> {
        if let Some(last) = lock(&self.lookups).get(&owner).filter(|it| it.at.elapsed() < age) {
            return last.names.clone();
        }
        let names = (self.directory)(owner).map_err(|error| {
            Problem::internal(format_args!(
                "the admit policy needs the groups of uid {}, which cannot be read: {error}",
                owner.uid
            ))
        });
        lock(&self.lookups).insert(owner, Lookup { at: Instant::now(), names: names.clone() });
        names
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn a_lookup_is_shared_and_a_failure_replaces_it() {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        let groups = Groups::new(|_| match CALLS.fetch_add(1, Ordering::Relaxed) {
            1 => Err(io::Error::other("no answer")),
            call => Ok(vec![format!("call{call}")]),
        });
        let answer = |age| match groups.no_older_than(age, Owner { uid: 7, gid: 8 }) {
            Ok(names) => names.concat(),
            Err(problem) => problem.message,
        };
        let failure = "the admit policy needs the groups of uid 7, which cannot be read: no answer";
        let (anew, kept) = (Duration::ZERO, Duration::MAX);
        assert_eq!(
            [kept, kept, anew, kept, anew].map(answer),
            ["call0", "call0", failure, failure, "call2"]
        );
    }
}

//! Noting which whole jobs have ended, for the site's command. That is written with their ends, so
//! that no crash loses a call.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use slotwise_controller::{Change, Controller};

use crate::message::CallerNews;
use crate::shared::Shared;
use crate::store::{Ids, Store};

/// How many calls may wait for the jobs of one user.
const BACKLOG_MAX: u64 = 10_000;

/// The whole jobs that some changes may end, by their ids, each with its owner's uid.
#[derive(Default)]
pub(super) struct Endings(BTreeMap<u64, (Ids, u32)>);

/// What became of those that ended.
#[derive(Default)]
pub(super) struct Noted {
    has_calls: bool,
    dropped: Vec<u64>,
}

impl Endings {
    pub(super) fn among<'a>(
        changes: impl Iterator<Item = &'a Change>,
        controller: &Controller,
    ) -> Self {
        let mut jobs = BTreeMap::new();
        for change in changes {
            if let Change::Ended { job, .. } = change
                && let Some(admitted) = controller.admitted(*job)
                // Slurm tells of those itself, as it did before there was a mirror.
                && !admitted.spec.is_mirrored()
            {
                jobs.insert(*admitted.whole.start(), (admitted.whole.clone(), admitted.owner.uid));
            }
        }
        Self(jobs)
    }

    /// Adds a call for each job that `write` ends. A job that is waived later does not end again.
    pub(super) fn note(
        &self,
        store: &Store,
        write: impl FnOnce() -> rusqlite::Result<()>,
    ) -> rusqlite::Result<Noted> {
        let were_live = self.0.values().map(|(ids, _)| store.has_live(ids));
        let were_live: Vec<bool> = were_live.collect::<Result<_, _>>()?;
        write()?;
        let (mut noted, mut backlogs) = (Noted::default(), BTreeMap::new());
        for ((&job, (ids, uid)), was_live) in self.0.iter().zip(were_live) {
            if !was_live || store.has_live(ids)? {
                continue;
            }
            let backlog = match backlogs.entry(uid) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(store.count_end_calls(*uid)?),
            };
            if *backlog < BACKLOG_MAX {
                *backlog += 1;
                noted.has_calls = true;
                store.add_end_call(job, *uid)?;
            } else {
                noted.dropped.push(job);
            }
        }
        Ok(noted)
    }
}

impl Noted {
    /// For when it is on disk.
    pub(super) fn announce(self, shared: &Shared) {
        if self.has_calls {
            let _stopped = shared.end_caller.send(CallerNews::Due);
        }
        if let [first, others @ ..] = &*self.dropped {
            let count = self.dropped.len() as u64;
            *shared.status().counters.end_calls.entry("dropped").or_default() += count;
            tracing::warn!(
                "the command `on_end` is not told of job {first} and {} more, since {BACKLOG_MAX} calls wait for their owners already",
                others.len()
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::Connection;

    use super::*;

    #[test]
    fn one_users_backlog_drops_only_that_users_calls() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state.db");
        let (store, other) = (Store::open(&path, 0).unwrap(), Connection::open(&path).unwrap());
        let fill = |store: &Store| (1..BACKLOG_MAX).try_for_each(|n| store.add_end_call(n + 9, 7));
        store.transact(fill).unwrap();
        let jobs = "PRAGMA foreign_keys = OFF; INSERT INTO jobs (id, submission, state)
            VALUES (1, 1, 'running'), (2, 2, 'running'), (3, 3, 'running')";
        other.execute_batch(jobs).unwrap();

        let endings = Endings([(1, (1..=1, 7)), (2, (2..=2, 7)), (3, (3..=3, 8))].into());
        let noted = endings.note(&store, || other.execute_batch("UPDATE jobs SET ended = 1"));
        assert_eq!(noted.unwrap().dropped, [2]);
        assert_eq!([7, 8].map(|uid| store.count_end_calls(uid).unwrap()), [BACKLOG_MAX, 1]);
    }
}

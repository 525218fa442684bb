//! What a keeper knows, kept for the keeper after it.
//!
//! Entries are not synced one by one: the kernel holds them if the keeper dies. If the machine dies,
//! the next keeper sees another boot and knows that some may be missing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use slotwise_core::Outcome;

use super::line;
use crate::{Attempt, Exit};

const REWRITE_AFTER_ENTRIES: usize = 10_000;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Entry {
    /// The journal is complete for as long as this boot lasts.
    Boot(String),
    /// The journal is complete, and on disk.
    Closed,
    Launched(Attempt),
    Exited(Exit),
}

pub(super) struct Journal {
    path: PathBuf,
    /// `None` after a failed write, when there is no journal on disk.
    file: Option<File>,
    entries: usize,
    attempts: BTreeMap<Attempt, Option<Exit>>,
    is_complete: bool,
}

pub(super) fn lost(attempt: Attempt) -> Exit {
    crate::exit_now(
        attempt,
        Outcome::Lost,
        None,
        Some("was lost when the machine or the keeper process went down".into()),
    )
}

fn boot() -> io::Result<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id")
}

impl Journal {
    /// Takes over from the last keeper, whose running jobs died with it.
    pub(super) fn open(folder: &Path) -> Self {
        let mut journal = Self {
            path: folder.join("journal"),
            file: None,
            entries: 0,
            attempts: BTreeMap::new(),
            is_complete: false,
        };
        let bytes = fs::read(&journal.path).unwrap_or_default();
        for entry in serde_json::Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok)
        {
            match entry {
                Entry::Boot(then) => journal.is_complete = boot().is_ok_and(|now| now == then),
                Entry::Closed => journal.is_complete = true,
                Entry::Launched(attempt) => {
                    drop(journal.attempts.insert(attempt, Some(lost(attempt))))
                }
                Entry::Exited(exit) => drop(journal.attempts.insert(exit.attempt, Some(exit))),
            }
        }
        journal.rewrite();
        journal
    }

    /// Whether an attempt that it does not know has certainly not run.
    pub(super) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(super) fn mark_complete(&mut self) {
        if !std::mem::replace(&mut self.is_complete, true) {
            self.rewrite();
        }
    }

    pub(super) fn knows(&self, attempt: Attempt) -> bool {
        self.attempts.contains_key(&attempt)
    }

    pub(super) fn exits(&self) -> impl Iterator<Item = &Exit> {
        self.attempts.values().flatten()
    }

    pub(super) fn launched(&mut self, attempt: Attempt) {
        self.attempts.insert(attempt, None);
        self.append(&Entry::Launched(attempt));
    }

    pub(super) fn exited(&mut self, exit: Exit) {
        self.attempts.insert(exit.attempt, Some(exit.clone()));
        self.append(&Entry::Exited(exit));
    }

    /// The entry stays on disk until the next rewrite; the daemon ignores an exit that it has.
    pub(super) fn forget(&mut self, attempt: Attempt) {
        self.attempts.remove(&attempt);
    }

    /// Makes what is written so far survive the machine.
    pub(super) fn sync(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.sync_data().is_ok())
    }

    /// Whether the keeper may exit without losing anything.
    pub(super) fn close(&mut self) -> bool {
        self.rewrite();
        if self.is_complete {
            self.append(&Entry::Closed);
        }
        self.sync() || self.attempts.is_empty() || !self.path.with_file_name("").exists()
    }

    fn append(&mut self, entry: &Entry) {
        self.entries += 1;
        let is_due = self.entries > REWRITE_AFTER_ENTRIES + self.attempts.len();
        if self.file.as_mut().is_none_or(|file| file.write_all(&line(entry)).is_err()) || is_due {
            self.rewrite();
        }
    }

    /// A journal that cannot be written is removed, so that no later keeper trusts it.
    fn rewrite(&mut self) {
        let (new, boot) =
            (self.path.with_extension("new"), boot().ok().filter(|_| self.is_complete));
        let known = self
            .attempts
            .iter()
            .map(|(&attempt, exit)| exit.clone().map_or(Entry::Launched(attempt), Entry::Exited));
        let bytes: Vec<u8> =
            boot.map(Entry::Boot).into_iter().chain(known).flat_map(|entry| line(&entry)).collect();
        let write = || {
            let mut file = File::create(&new)?;
            file.write_all(&bytes)?;
            file.sync_data()?;
            fs::rename(&new, &self.path)?;
            File::open(self.path.with_file_name(""))?.sync_all().map(|()| file)
        };
        self.file = write().inspect_err(|_| drop(fs::remove_file(&self.path))).ok();
        self.entries = 0;
    }
}

#[cfg(test)]
mod tests {
    use slotwise_core::JobId;

    use super::*;

    fn journal_with_two_launches(folder: &Path) -> Journal {
        let mut journal = Journal::open(folder);
        assert!(!journal.is_complete(), "a missing journal proves nothing");
        journal.mark_complete();
        (1..=2).for_each(|job| journal.launched(Attempt::new(JobId(job), 1)));
        journal.exited(crate::exit_now(Attempt::new(JobId(1), 1), Outcome::Failed, Some(7), None));
        journal
    }

    fn reboot(folder: &Path) {
        let text = fs::read_to_string(folder.join("journal")).unwrap();
        fs::write(folder.join("journal"), text.replace(boot().unwrap().trim(), "another")).unwrap();
    }

    #[test]
    fn after_a_crash_exits_are_kept_and_what_ran_is_lost() {
        let folder = tempfile::tempdir().unwrap();
        journal_with_two_launches(folder.path());
        let journal = Journal::open(folder.path());
        let endings: Vec<_> =
            journal.exits().map(|exit| (exit.ending().outcome, exit.ending().exit_code)).collect();
        assert_eq!(endings, [(Outcome::Failed, Some(7)), (Outcome::Lost, None)]);
        assert!(journal.is_complete());
    }

    #[test]
    fn after_a_reboot_only_a_closed_journal_is_complete() {
        for is_closed in [false, true] {
            let folder = tempfile::tempdir().unwrap();
            let mut journal = journal_with_two_launches(folder.path());
            assert!(!is_closed || journal.close());
            reboot(folder.path());
            assert_eq!(Journal::open(folder.path()).is_complete(), is_closed);
        }
    }
}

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

use super::protocol::line;
use crate::local::whereabouts::Whereabouts;
use crate::{Attempt, Exit, is_at};

const REWRITE_AFTER_ENTRIES: usize = 10_000;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Entry {
    /// The journal is complete for as long as this boot lasts.
    Boot(String),
    /// The journal is complete, and on disk.
    Closed,
    /// Of the jobs of the keeper that wrote this.
    Whereabouts(Whereabouts),
    Launched(Attempt),
    /// That launch came to nothing, and may be repeated.
    Unstarted(Attempt),
    Exited(Exit),
}

pub(super) struct Journal {
    path: PathBuf,
    /// `None` after a failed write, when there is no journal on disk.
    file: Option<File>,
    entries: usize,
    attempts: BTreeMap<Attempt, Option<Exit>>,
    whereabouts: Option<Whereabouts>,
    is_complete: bool,
    /// Whether `path` is no longer this keeper's to write.
    is_displaced: bool,
    /// Why a line of the last keeper's journal could not be read.
    damage: Option<serde_json::Error>,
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
    /// Takes over from the last keeper, whose running jobs are lost.
    pub(super) fn open(folder: &Path) -> Self {
        let mut journal = Self {
            path: folder.join("journal"),
            file: None,
            entries: 0,
            attempts: BTreeMap::new(),
            whereabouts: None,
            is_complete: false,
            is_displaced: false,
            damage: None,
        };
        let bytes = fs::read(&journal.path).unwrap_or_default();
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Entry::Boot(then)) => journal.is_complete = boot().is_ok_and(|now| now == then),
                Ok(Entry::Closed) => journal.is_complete = true,
                Ok(Entry::Whereabouts(it)) => journal.whereabouts = Some(it),
                Ok(Entry::Launched(attempt)) => {
                    journal.attempts.insert(attempt, Some(lost(attempt)));
                }
                Ok(Entry::Unstarted(attempt)) => drop(journal.attempts.remove(&attempt)),
                Ok(Entry::Exited(exit)) => {
                    journal.attempts.insert(exit.attempt, Some(exit));
                }
                Err(error) => journal.damage = Some(error),
            }
        }
        // That line may have been a launch, which must not run a second time.
        if journal.damage.is_some() {
            journal.is_complete = false;
        }
        journal.rewrite();
        journal
    }

    pub(super) fn take_damage(&mut self) -> Option<serde_json::Error> {
        self.damage.take()
    }

    pub(super) fn whereabouts(&self) -> Option<&Whereabouts> {
        self.whereabouts.as_ref()
    }

    pub(super) fn set_whereabouts(&mut self, whereabouts: &Whereabouts) {
        if self.whereabouts() != Some(whereabouts) {
            self.whereabouts = Some(whereabouts.clone());
            self.append(&Entry::Whereabouts(whereabouts.clone()));
        }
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

    pub(super) fn unstarted(&mut self, attempt: Attempt) {
        self.attempts.remove(&attempt);
        self.append(&Entry::Unstarted(attempt));
    }

    pub(super) fn exited(&mut self, exit: Exit) {
        self.attempts.insert(exit.attempt, Some(exit.clone()));
        self.append(&Entry::Exited(exit));
    }

    /// The entry stays on disk until the next rewrite; the daemon ignores an exit that it has.
    pub(super) fn forget(&mut self, attempt: Attempt) {
        self.attempts.remove(&attempt);
    }

    /// Writes it anew if it was removed, or could not be written before.
    pub(super) fn mend(&mut self) {
        self.is_displaced = false;
        if !self.file.as_ref().is_some_and(|file| is_at(file, &self.path)) {
            self.rewrite();
        }
    }

    /// Until it is mended, it only adds to the file that it has open, wherever that is now.
    pub(super) fn displace(&mut self) {
        self.is_displaced = true;
    }

    /// Makes what is written so far survive the machine.
    pub(super) fn sync(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.sync_data().is_ok())
    }

    /// Whether the keeper may exit without losing anything.
    pub(super) fn close(&mut self) -> bool {
        self.whereabouts = None;
        self.rewrite();
        if self.is_complete {
            self.append(&Entry::Closed);
        }
        self.sync() || self.attempts.is_empty() || self.is_displaced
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
        if self.is_displaced {
            return;
        }
        let (new, mut bytes) = (self.path.with_extension("new"), Vec::new());
        if self.is_complete
            && let Ok(boot) = boot()
        {
            bytes.extend(line(&Entry::Boot(boot)));
        }
        if let Some(whereabouts) = &self.whereabouts {
            bytes.extend(line(&Entry::Whereabouts(whereabouts.clone())));
        }
        for (&attempt, exit) in &self.attempts {
            bytes.extend(line(&exit.clone().map_or(Entry::Launched(attempt), Entry::Exited)));
        }
        let write = || {
            let mut file = File::create(&new)?;
            file.write_all(&bytes)?;
            file.sync_data()?;
            fs::rename(&new, &self.path)?;
            File::open(self.path.with_file_name(""))?.sync_all().map(|()| file)
        };
        self.file = write().ok();
        if self.file.is_none() {
            let _there_were_none = [&new, &self.path].map(fs::remove_file);
        }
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
        for job in 1..=2 {
            journal.launched(Attempt::new(JobId(job), 1));
        }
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
    fn a_journal_that_was_removed_comes_back_without_what_never_started() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = journal_with_two_launches(folder.path());
        fs::remove_file(folder.path().join("journal")).unwrap();
        journal.mend();
        journal.unstarted(Attempt::new(JobId(2), 1));
        let next = Journal::open(folder.path());
        assert_eq!(exit_codes(&next), [Some(7)]);
        assert!(next.is_complete());
    }

    #[test]
    fn a_displaced_journal_leaves_that_of_a_new_state_alone() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = journal_with_two_launches(folder.path());
        fs::remove_file(folder.path().join("journal")).unwrap();
        journal.displace();
        assert!(journal.close());
        assert_eq!(exit_codes(&Journal::open(folder.path())), []);
    }

    const JOURNAL_OF_VERSION_1: &str = r#"{"boot":"another\n"}
{"launched":{"job":1,"number":1}}
{"launched":{"job":2,"number":1}}
{"exited":{"attempt":{"job":2,"number":1},"outcome":"failed","exit_code":7,"at":900,"problem":null,"peak_mib":2}}
"closed"
"#;

    fn open_with(text: &str) -> Journal {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("journal"), text).unwrap();
        Journal::open(folder.path())
    }

    fn exit_codes(journal: &Journal) -> Vec<Option<i32>> {
        journal.exits().map(|exit| exit.ending().exit_code).collect()
    }

    #[test]
    fn a_journal_of_version_1_is_read() {
        let mut journal = open_with(JOURNAL_OF_VERSION_1);
        assert_eq!(exit_codes(&journal), [None, Some(7)]);
        assert!(journal.is_complete() && journal.take_damage().is_none());
    }

    #[test]
    fn an_unreadable_line_costs_no_other_and_leaves_the_journal_incomplete() {
        let mut journal = open_with(&JOURNAL_OF_VERSION_1.replacen("launched", "l@unched", 1));
        assert_eq!(exit_codes(&journal), [Some(7)]);
        assert!(!journal.is_complete() && journal.take_damage().is_some());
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

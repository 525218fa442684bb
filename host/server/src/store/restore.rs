//! Recognising a backup, and making it the live database.
//!
//! A live database always has a write-ahead log, and says so in its header. A copy that `VACUUM INTO`
//! has made does not. That is how every release has made its backups, so they need no other mark.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rusqlite::{Result, params};
use slotwise_core::Time;

use super::{OpenError, Store, files_of, signed};

/// Where SQLite's header has two bytes that are 1 without a write-ahead log, and 2 with one.
const FORMAT_OFFSET: u64 = 18;

/// Refuses a backup that was copied over a database whose log is still there. SQLite would take the
/// log for the backup's own. No connection to the database may be open.
pub(super) fn check_log(database: &Path) -> std::result::Result<(), OpenError> {
    let ([_, log, _], mut format) = (files_of(database), [0; 2]);
    let read = File::open(database).and_then(|it| it.read_exact_at(&mut format, FORMAT_OFFSET));
    if read.is_ok() && format == [1, 1] && log.metadata().is_ok_and(|log| log.len() > 0) {
        return Err(OpenError::ForeignLog(log));
    }
    Ok(())
}

impl Store {
    /// Whether this is a backup that no daemon has [taken up](Self::take_up) yet.
    pub(crate) fn is_backup(&self) -> Result<bool> {
        self.0.pragma_query_value(
            None,
            "journal_mode",
            |row| Ok(row.get_ref(0)?.as_str()? != "wal"),
        )
    }

    /// Makes a backup the live database, in which ids go on after `last_id`.
    pub(crate) fn take_up(&self, now: Time, last_id: u64) -> Result<()> {
        let sql = "INSERT INTO restores (at, last_id) VALUES (?, ?)";
        self.execute(sql, params![now, signed(last_id)])?;
        self.0.execute_batch("PRAGMA journal_mode = WAL")?;
        // Reading makes the files of the log.
        self.origin().map(drop)
    }
}

//! The files that a database consists of.

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::error::Cause;

/// The database, its write-ahead log and the index of that. SQLite keeps the two beside the real file.
pub(crate) fn files_of(database: &Path) -> [PathBuf; 3] {
    let real = database.canonicalize().unwrap_or_else(|_| database.into());
    ["", "-wal", "-shm"].map(|ending| {
        let mut name = real.clone().into_os_string();
        name.push(ending);
        name.into()
    })
}

/// A database that is being written, and takes its place only once it is whole.
pub(super) struct Draft {
    path: PathBuf,
    /// The files of the database that it is to be.
    place: [PathBuf; 3],
}

impl Draft {
    /// An empty one. Only the daemon's user may read it, since it holds the environments of jobs.
    pub(super) fn beside(database: &Path) -> io::Result<Self> {
        let place = files_of(database);
        let path = place[0].with_extension("new");
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        Ok(Self { path, place })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// No connection to it may be open.
    pub(super) fn install(self) -> Result<(), Cause> {
        Connection::open(&self.path)?.execute_batch("PRAGMA journal_mode = WAL")?;
        File::open(&self.path)?.sync_all()?;
        let [database, of_another @ ..] = &self.place;
        for file in of_another {
            match fs::remove_file(file) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed?,
            }
        }
        fs::rename(&self.path, database)?;
        Ok(File::open(database.with_file_name(""))?.sync_all()?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _it_was_installed = fs::remove_file(&self.path);
    }
}

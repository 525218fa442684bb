//! The thread that looks after the state folder. It puts back what has been removed, and keeps jobs
//! from starting for as long as they would fail for want of room or of a folder.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use slotwise_engines::FileId;

use crate::error::Cause;
use crate::folder::{Claim, FolderError, check_room};
use crate::message::Message;
use crate::reply::ask_blocking;
use crate::shared::Shared;
use crate::store::files_of;
use crate::trouble::Trouble;

/// How often the folder is looked at.
pub(crate) const ROUND: Duration = Duration::from_millis(500);

pub(crate) struct Warden {
    shared: Arc<Shared>,
    claim: Claim,
    /// The files that the store has open.
    database: Vec<(PathBuf, FileId)>,
}

impl Warden {
    /// The store must be open, and the daemon's thread running. The first round is over when this returns.
    pub(crate) fn start(shared: &Arc<Shared>, claim: Claim) -> Result<(), Cause> {
        let mut warden = Self { shared: Arc::clone(shared), claim, database: Vec::new() };
        warden.note_database()?;
        warden.go_round();
        std::thread::Builder::new().name("warden".into()).spawn(move || {
            loop {
                std::thread::sleep(ROUND);
                warden.go_round();
            }
        })?;
        Ok(())
    }

    fn go_round(&mut self) {
        let is_own = self.claim.check().map_err(Cause::from);
        let room = if is_own.is_ok() { self.keep_room() } else { Ok(()) };
        let damage = is_own.and_then(|()| self.mend()).err();
        self.shared.set_trouble(Trouble::Folder, damage.map(until_then));
        self.shared.set_trouble(Trouble::Room, room.err().map(until_then));
    }

    /// The logs may be on another disk.
    fn keep_room(&self) -> Result<(), FolderError> {
        let folder = &self.shared.folder;
        // A write that keeps failing would give up each piece as soon as it was made.
        if self.shared.status().troubles.has(Trouble::Store) {
            check_room(folder.path())?;
        } else {
            folder.reserve().refill()?;
        }
        check_room(&folder.logs())
    }

    fn mend(&mut self) -> Result<(), Cause> {
        self.mend_database()?;
        // The database is locked too, and no job needs the other folders.
        let _tried_again_next_round = (self.claim.renew(), self.shared.folder.furnish());
        Ok(self.shared.folder.furnish_logs()?)
    }

    /// The store can still read a file that has been removed, and so write it back.
    fn mend_database(&mut self) -> Result<(), Cause> {
        let mut is_missing = false;
        for (path, own) in &self.database {
            match FileId::at(path) {
                Some(found) if found != *own => {
                    return Err(FolderError::Replaced(path.clone()).into());
                }
                found => is_missing |= found.is_none(),
            }
        }
        if is_missing {
            ask_blocking(&self.shared.daemon, Message::WriteBack)?;
            self.note_database()?;
        }
        Ok(())
    }

    fn note_database(&mut self) -> Result<(), FolderError> {
        let files = files_of(&self.shared.folder.database());
        self.database =
            files.into_iter().filter_map(|path| FileId::at(&path).map(|it| (path, it))).collect();
        self.claim.lock_database()
    }
}

fn until_then(problem: impl std::fmt::Display) -> String {
    format!("{problem}. Nothing starts until then")
}

impl Shared {
    /// What is wrong with the state folder, if jobs can be neither taken nor started.
    pub(crate) fn folder_problem(&self) -> Option<String> {
        let status = self.status();
        [Trouble::Folder, Trouble::Room].into_iter().find_map(|it| status.troubles.get(it).cloned())
    }

    /// Jobs can fill a disk between two rounds, so each cycle asks first. It leaves a link to the
    /// warden, since that may lead to a mount that hangs.
    pub(crate) fn has_room(&self) -> bool {
        let Err(shortage) = check_room(self.folder.path()) else { return true };
        self.set_trouble(Trouble::Room, Some(until_then(shortage)));
        false
    }
}

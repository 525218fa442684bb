//! One daemon's hold on a state folder.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use nix::libc::{O_DIRECTORY, O_PATH};
use nix::unistd::geteuid;
use slotwise_engines::is_at;

use super::network::network_filesystem;
use super::{FolderError, SYSTEM_FOLDER, StateFolder};

/// Keeps other daemons out for as long as it lives. It locks the file `lock`, which is there before
/// any database is; and the database, in case someone removes that file.
///
/// Closing any descriptor of a file drops SQLite's locks on it, so this must outlive the store.
pub(crate) struct Claim {
    folder: StateFolder,
    itself: File,
    lock: File,
    database: Option<File>,
}

fn open_folder(path: &Path) -> io::Result<File> {
    if !path.exists() {
        fs::create_dir_all(path)?;
        let mode = if geteuid().is_root() { 0o755 } else { 0o700 };
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    OpenOptions::new().read(true).custom_flags(O_PATH | O_DIRECTORY).open(path)
}

fn lock(folder: &StateFolder, path: &Path, may_create: bool) -> Result<File, FolderError> {
    let file = OpenOptions::new().create(may_create).append(true).mode(0o600).open(path);
    let file = file.map_err(FolderError::unmade(path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(FolderError::InUse(folder.path().into())),
        Err(TryLockError::Error(cause)) => Err(FolderError::Unmade(path.into(), cause)),
    }
}

impl Claim {
    /// Makes the folder if need be.
    pub(crate) fn take(folder: &StateFolder) -> Result<Self, FolderError> {
        let (path, uid) = (folder.path(), geteuid());
        if let Some(filesystem) = network_filesystem(&folder.database()) {
            let local = if uid.is_root() {
                SYSTEM_FOLDER.into()
            } else {
                format!("/var/tmp/slotwise-{uid}")
            };
            return Err(FolderError::OnNetwork(path.into(), filesystem, local));
        }
        let itself = open_folder(path).map_err(FolderError::unmade(path))?;
        // Whoever can replace the state can have any command run as any user of the daemon.
        if !itself.metadata().is_ok_and(|it| it.uid() == uid.as_raw() && it.mode() & 0o002 == 0) {
            return Err(FolderError::Foreign(path.into()));
        }
        let lock = lock(folder, &path.join("lock"), true)?;
        let mut claim = Self { folder: folder.clone(), itself, lock, database: None };
        claim.lock_database()?;
        Ok(claim)
    }

    /// Locks the database, if there is one now that is not locked yet.
    pub(crate) fn lock_database(&mut self) -> Result<(), FolderError> {
        let path = self.folder.database();
        if path.exists() && !self.database.as_ref().is_some_and(|held| is_at(held, &path)) {
            self.database = Some(lock(&self.folder, &path, false)?);
        }
        Ok(())
    }

    /// Fails if the folder's path leads somewhere else by now. What is there is not this daemon's.
    pub(crate) fn check(&self) -> Result<(), FolderError> {
        match is_at(&self.itself, self.folder.path()) {
            true => Ok(()),
            false => Err(FolderError::Replaced(self.folder.path().into())),
        }
    }

    /// Puts the file `lock` back if it has been removed.
    pub(crate) fn renew(&mut self) -> Result<(), FolderError> {
        let path = self.folder.path().join("lock");
        if !is_at(&self.lock, &path) {
            self.lock = lock(&self.folder, &path, true)?;
        }
        Ok(())
    }
}

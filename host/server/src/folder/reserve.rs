//! Room on the state's disk.
//!
//! Jobs start only while the disk has a margin of blocks and inodes left. Others can still fill it, so
//! the daemon also holds some of each in files of its own, and gives those up when a write fails.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nix::fcntl::posix_fallocate;
use nix::sys::statvfs::{Statvfs, statvfs};

use super::{FolderError, provide};

/// On a small disk the margins are a sixteenth of its bytes, and an eighth of its inodes.
const MARGIN_BYTES: u64 = 64 << 20;
const MARGIN_INODES: u64 = 1000;
/// Whatever fills the disk takes a freed piece at once, so there are several.
const PIECES: u64 = 8;
/// On a small disk a piece is a 128th of it.
const PIECE_BYTES: u64 = 2 << 20;

fn total_bytes(disk: &Statvfs) -> u64 {
    disk.blocks().saturating_mul(disk.fragment_size())
}

fn piece_bytes(disk: &Statvfs) -> u64 {
    PIECE_BYTES.min(total_bytes(disk) / 128)
}

/// Fails if the disk of `folder` is within its margins.
pub(crate) fn check_room(folder: &Path) -> Result<(), FolderError> {
    statvfs(folder).map_or(Ok(()), |disk| check_room_beside(0, &disk, folder))
}

/// A filesystem that does not count its blocks or its inodes has a total of 0, and so no margin.
fn check_room_beside(pieces: u64, disk: &Statvfs, folder: &Path) -> Result<(), FolderError> {
    let bytes = MARGIN_BYTES.min(total_bytes(disk) / 16) + pieces * piece_bytes(disk);
    if disk.blocks_available().saturating_mul(disk.fragment_size()) < bytes {
        return Err(FolderError::FewBlocks(folder.into()));
    }
    if disk.files() > 0 && disk.files_available() < MARGIN_INODES.min(disk.files() / 8) + pieces {
        return Err(FolderError::FewInodes(folder.into()));
    }
    Ok(())
}

/// A folder of files that only take up room.
pub(crate) struct Reserve(PathBuf);

impl Reserve {
    pub(super) fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    fn pieces(&self) -> impl Iterator<Item = PathBuf> {
        (0..PIECES).map(|piece| self.0.join(piece.to_string()))
    }

    /// Makes the pieces that are missing. Fails unless the margins are left beside them.
    pub(crate) fn refill(&self) -> Result<(), FolderError> {
        let state = self.0.parent().unwrap_or(&self.0);
        let Ok(disk) = statvfs(state) else { return Ok(()) };
        let missing = Vec::from_iter(self.pieces().filter(|piece| !piece.exists()));
        check_room_beside(missing.len() as u64, &disk, state)?;
        if missing.is_empty() {
            return Ok(());
        }
        let made = match provide(&self.0, 0o700) {
            Ok(()) => missing.iter().try_for_each(|piece| allocate(piece, piece_bytes(&disk))),
            Err(FolderError::Unmade(_, cause)) => Err(cause),
            Err(other) => return Err(other),
        };
        match made.map_err(|error| error.kind()) {
            // A quota does not show in the figures of the disk.
            Err(ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                Err(FolderError::FewBlocks(state.into()))
            }
            _ => Ok(()),
        }
    }

    /// Tries `write` again for as long as it fails and there is a piece to give up for it.
    pub(crate) fn back<T, E>(&self, mut write: impl FnMut() -> Result<T, E>) -> Result<T, E> {
        loop {
            match write() {
                Err(_) if self.pieces().any(|piece| fs::remove_file(piece).is_ok()) => {}
                written => return written,
            }
        }
    }

    /// Gives up every piece.
    pub(crate) fn release(&self) {
        for piece in self.pieces() {
            let _it_was_given_up_before = fs::remove_file(piece);
        }
    }
}

fn allocate(piece: &Path, bytes: u64) -> io::Result<()> {
    let file = File::create_new(piece)?;
    posix_fallocate(&file, 0, bytes.max(1) as i64).or_else(|errno| {
        fs::remove_file(piece)?;
        Err(errno.into())
    })
}

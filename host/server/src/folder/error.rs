//! What can be wrong with a state folder.

use std::io;
use std::path::{Path, PathBuf};

/// Each message begins with the place.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FolderError {
    #[error(
        "{0}: it is on {1}, a network filesystem, where SQLite's log is unsafe; put the state on a local disk, as with `--state {2}`. Its `logs` may be a link to a shared folder"
    )]
    OnNetwork(PathBuf, String, String),
    #[error(
        "{0}: it belongs to another user, or anyone can write to it; use a folder of the daemon's own"
    )]
    Foreign(PathBuf),
    #[error("{0}: another daemon is already using it; stop that one, or pass another --state")]
    InUse(PathBuf),
    #[error("{0} is neither a folder nor a link to one; remove it, and the daemon makes it again")]
    NotAFolder(PathBuf),
    #[error("{0} cannot be made: {1}")]
    Unmade(PathBuf, io::Error),
    #[error(
        "{0} has been removed or replaced while the daemon used it; put it back, or restart the daemon"
    )]
    Replaced(PathBuf),
    #[error("the disk of {0} is almost full; free some space on it")]
    FewBlocks(PathBuf),
    #[error("the disk of {0} is almost out of inodes; remove some files from it")]
    FewInodes(PathBuf),
}

impl FolderError {
    pub(super) fn unmade(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Unmade(path.into(), cause)
    }
}

//! Noticing that a file has been removed or replaced.

use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Tells a file from another that has taken its name, for as long as it is held open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    /// That of whatever the path leads to now.
    pub fn at(path: impl AsRef<Path>) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::of)
    }

    fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }
}

/// Whether `path` still leads to `file`.
pub fn is_at(file: &File, path: &Path) -> bool {
    file.metadata().is_ok_and(|held| FileId::at(path) == Some(FileId::of(&held)))
}

//! Unix sockets in folders of any depth.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// A short path to a socket, valid while this value lives. A socket's address holds only 107 bytes.
#[derive(Debug)]
pub struct SocketPath {
    _folder: File,
    path: PathBuf,
}

impl SocketPath {
    /// The path of `name` in `folder`, by way of a descriptor of the folder.
    pub fn new(folder: &Path, name: &str) -> io::Result<Self> {
        let folder = OpenOptions::new()
            .read(true)
            .custom_flags(nix::libc::O_PATH | nix::libc::O_DIRECTORY)
            .open(folder)?;
        Ok(Self {
            path: format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into(),
            _folder: folder,
        })
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

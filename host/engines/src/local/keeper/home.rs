//! A keeper's folder, lock and socket. Any of them may be removed while it has jobs, and it puts them
//! back.
//!
//! Until it has, no second keeper may start, which would take those jobs for lost. So it also locks
//! the *anchor*: a file that lasts as long as the daemon's state does, and that no user can open.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::socket::{Shutdown, shutdown};

use super::SOCKET;
use crate::{SocketPath, is_at};

const LOCK: &str = "lock";
/// The byte of the anchor that is locked. SQLite locks only the 512 that follow its first GiB.
const ANCHOR_BYTE: libc::off_t = 0x7000_0000;

pub(super) struct Home {
    folder: PathBuf,
    anchor_path: PathBuf,
    /// `None` if there is no such file.
    anchor: Option<File>,
    lock: File,
    listener: Option<UnixListener>,
    /// To the thread that accepts daemons.
    listeners: Sender<UnixListener>,
}

impl Home {
    /// `None` if another keeper is there.
    pub(super) fn claim(
        folder: &Path,
        anchor_path: &Path,
        listeners: Sender<UnixListener>,
    ) -> io::Result<Option<Self>> {
        let anchor = match lock_anchor(anchor_path) {
            Ok(None) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            locked => locked?,
        };
        let Some(lock) = lock_folder(folder)? else { return Ok(None) };
        let (folder, anchor_path) = (folder.into(), anchor_path.into());
        let mut home = Self { folder, anchor_path, anchor, lock, listener: None, listeners };
        home.listen()?;
        Ok(Some(home))
    }

    /// A daemon has connected or caught up, so the state that is there now is this keeper's.
    pub(super) fn follow_anchor(&mut self) {
        if !self.is_anchored() {
            self.anchor = lock_anchor(&self.anchor_path).ok().flatten();
        }
    }

    /// Puts back what is missing, and returns whether the folder is this keeper's. It is not if the
    /// whole state was removed: the jobs of a new state would have the same ids as its own.
    pub(super) fn mend(&mut self) -> io::Result<bool> {
        if !is_at(&self.lock, &self.folder.join(LOCK)) {
            if !self.is_anchored() {
                return Ok(false);
            }
            let Some(lock) = lock_folder(&self.folder)? else { return Ok(false) };
            self.lock = lock;
            self.listen()?;
        }
        if !fs::metadata(self.folder.join(SOCKET)).is_ok_and(|it| it.file_type().is_socket()) {
            self.listen()?;
        }
        Ok(true)
    }

    fn is_anchored(&self) -> bool {
        self.anchor.as_ref().is_some_and(|anchor| is_at(anchor, &self.anchor_path))
    }

    fn listen(&mut self) -> io::Result<()> {
        let _none_was_left = fs::remove_file(self.folder.join(SOCKET));
        let listener = UnixListener::bind(SocketPath::new(&self.folder, SOCKET)?)?;
        if let Some(old) = self.listener.replace(listener.try_clone()?) {
            // This ends the wait in `accept`.
            shutdown(old.as_raw_fd(), Shutdown::Both)?;
        }
        let _leaving = self.listeners.send(listener);
        Ok(())
    }
}

/// `None` if another process has it. No child inherits this kind of lock.
fn lock_anchor(path: &Path) -> io::Result<Option<File>> {
    let anchor = File::options().write(true).open(path)?;
    let byte = libc::flock {
        l_type: libc::F_WRLCK as libc::c_short,
        l_whence: libc::SEEK_SET as libc::c_short,
        l_start: ANCHOR_BYTE,
        l_len: 1,
        l_pid: 0,
    };
    match fcntl(&anchor, FcntlArg::F_SETLK(&byte)) {
        Ok(_) => Ok(Some(anchor)),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

/// Makes the folder if need be. `None` if another keeper has it.
fn lock_folder(folder: &Path) -> io::Result<Option<File>> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let lock = File::create(folder.join(LOCK))?;
    Ok(lock.try_lock().is_ok().then_some(lock))
}

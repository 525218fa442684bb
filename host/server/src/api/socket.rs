//! The API's Unix socket, which is put back if someone removes it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use axum::serve::Listener;
use slotwise_engines::{FileId, SocketPath};
use tokio::net::unix::SocketAddr;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::warden::ROUND;

pub(super) struct Socket {
    /// It leads into this daemon's folder, even if another has taken that folder's name.
    path: SocketPath,
    listener: UnixListener,
    file: Option<FileId>,
    rounds: Interval,
}

fn bind(path: &SocketPath) -> io::Result<UnixListener> {
    let _none_was_left = fs::remove_file(path);
    let listener = UnixListener::bind(path)?;
    // Anyone who can reach the folder may connect; what they may do depends on who they are.
    fs::set_permissions(path, Permissions::from_mode(0o666)).map(|()| listener)
}

impl Socket {
    pub(super) fn bind(path: SocketPath) -> io::Result<Self> {
        let (listener, mut rounds) = (bind(&path)?, interval(ROUND));
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self { file: FileId::at(&path), path, listener, rounds })
    }

    /// A failure is tried again in the next round.
    fn mend(&mut self) {
        if FileId::at(&self.path) != self.file
            && let Ok(listener) = bind(&self.path)
        {
            tracing::warn!("the API's socket was removed, and has been made again");
            (self.listener, self.file) = (listener, FileId::at(&self.path));
        }
    }
}

impl Listener for Socket {
    type Io = UnixStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (UnixStream, SocketAddr) {
        loop {
            tokio::select! {
                accepted = Listener::accept(&mut self.listener) => return accepted,
                _ = self.rounds.tick() => self.mend(),
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

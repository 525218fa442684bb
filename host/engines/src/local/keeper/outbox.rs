//! What a keeper has yet to tell its daemon, which may be stopped and read nothing.

use std::collections::VecDeque;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, send};
use serde::Serialize;

use super::protocol::line;

/// It stays small: a daemon that reads nothing launches nothing new, and a run ends only once.
pub(super) struct Outbox {
    daemon: UnixStream,
    unsent: VecDeque<u8>,
}

impl Outbox {
    pub(super) fn new(daemon: UnixStream) -> Self {
        Self { daemon, unsent: VecDeque::new() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.unsent.is_empty()
    }

    pub(super) fn push(&mut self, message: &impl Serialize) {
        self.unsent.extend(line(message));
    }

    /// Writes as much as the socket takes without waiting.
    pub(super) fn flush(&mut self) {
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        while !self.unsent.is_empty() {
            match send(self.daemon.as_raw_fd(), self.unsent.as_slices().0, flags) {
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(Errno::EPIPE | Errno::ECONNRESET) => self.unsent.clear(),
                Err(_) => return,
            }
        }
    }
}

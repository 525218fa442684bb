//! Replacing an older keeper once it has no jobs.
//!
//! A keeper leaves by itself when it has neither jobs nor a daemon. So the daemon's commands pass
//! through here, where the runs are counted, and the connection is closed when the last has ended.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use super::Link;
use super::protocol::{KeeperCommand, lines};
use crate::Attempt;

#[derive(Default)]
struct Runs {
    running: BTreeSet<Attempt>,
    /// Until they are forgotten. An exit may come before the launch that is sent again for it.
    ended: BTreeSet<Attempt>,
    /// Without this, a keeper that stays for a run unknown to the daemon would be left over and over.
    has_launched: bool,
    is_caught_up: bool,
}

pub(super) struct Handover {
    keeper: UnixStream,
    runs: Mutex<Runs>,
}

impl Handover {
    /// Also returns the link that the daemon is to send its commands on.
    pub(super) fn start(keeper: &UnixStream) -> io::Result<(Arc<Self>, Link)> {
        let (commands, link) = UnixStream::pair()?;
        let handover = Arc::new(Self { keeper: keeper.try_clone()?, runs: Mutex::default() });
        let relay = Arc::clone(&handover);
        thread::Builder::new().name("keeper-relay".into()).spawn(move || relay.relay(&commands))?;
        Ok((handover, Link(link)))
    }

    pub(super) fn on_exit(&self, attempt: Attempt) {
        self.update(|runs| {
            runs.running.remove(&attempt);
            runs.ended.insert(attempt);
        });
    }

    /// A command that no longer gets through is sent again on the next connection.
    fn relay(&self, commands: &UnixStream) -> io::Result<()> {
        for mut line in lines(commands) {
            line.push(b'\n');
            (&self.keeper).write_all(&line)?;
            let command = serde_json::from_slice(&line)?;
            self.update(|runs| match command {
                KeeperCommand::Launch(launch) => {
                    runs.has_launched = true;
                    if !runs.ended.contains(&launch.attempt) {
                        runs.running.insert(launch.attempt);
                    }
                }
                KeeperCommand::CaughtUp => runs.is_caught_up = true,
                KeeperCommand::Forget(attempt) => {
                    runs.ended.remove(&attempt);
                }
                KeeperCommand::Stop(_) | KeeperCommand::Evict(..) => {}
            });
        }
        Ok(())
    }

    fn update(&self, change: impl FnOnce(&mut Runs)) {
        let mut runs = self.runs.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut runs);
        if runs.is_caught_up && runs.has_launched && runs.running.is_empty() {
            let _already_gone = self.keeper.shutdown(Shutdown::Write);
        }
    }
}

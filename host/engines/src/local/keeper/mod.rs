//! The keeper: a small process that runs a daemon's jobs, so that they outlive the daemon.
//!
//! The daemon records a start and then sends the [`KeeperCommand`]. After a break it sends the order again
//! for each job that it has down as running. The keeper knows every attempt from its launch until
//! the daemon has recorded its [`Exit`](crate::Exit), so it can tell which of those it never got.
//! Messages are lines of JSON on a Unix socket.

mod journal;
mod link;
mod process;

pub use link::{Link, News, connect};
pub use process::keep;
use serde::{Deserialize, Serialize};
use slotwise_core::Time;

use super::Launch;
use crate::Attempt;

/// In the keeper's environment: the soft limit on open files that jobs get.
pub const OPEN_FILES_VARIABLE: &str = "SLOTWISE_OPEN_FILES";

const SOCKET: &str = "socket";

/// What the daemon tells the keeper.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeeperCommand {
    /// Run this. If it is known already, only hold it to its processors, which may now be fewer.
    Launch(Box<Launch>),
    /// Every launch from before this connection has been sent again.
    CaughtUp,
    /// Stop this run.
    Stop(Attempt),
    /// Give this run its checkpoint signal, unless it has had that, and stop it by this time.
    Evict(Attempt, Time),
    /// This run's exit is on the daemon's disk.
    Forget(Attempt),
}

fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages hold only text and numbers");
    line.push(b'\n');
    line
}

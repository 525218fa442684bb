//! The keeper: a small process that runs a daemon's jobs, so that they outlive the daemon.
//!
//! The daemon records a start and then sends the [`KeeperCommand`]. After a break it sends the
//! command again for each job that it has down as running. The keeper knows every attempt from its
//! launch until the daemon has recorded its [`Exit`](crate::Exit), so it can tell which of those it
//! never got.
//!
//! Neither end ever waits for the other to read.

mod backlog;
mod commands;
mod courier;
mod handover;
mod home;
mod journal;
mod link;
mod outbox;
mod process;
mod protocol;

pub use commands::{Commands, KeeperCommand, Link};
pub use link::{News, Silence, connect};
pub use process::keep;

/// In the keeper's environment: the soft limit on open files that jobs get.
pub const OPEN_FILES_VARIABLE: &str = "SLOTWISE_OPEN_FILES";

const SOCKET: &str = "socket";

//! What is sent to the loader's thread.

use std::path::PathBuf;

use slotwise_engines::now;

use crate::reply::Reply;
use crate::store::SwapRecord;
use crate::wire::{ClearNotes, Comparison, TryBody, TryQuery};

pub(crate) enum Request {
    /// A watched file has changed, and is or is not still open for writing.
    Edited {
        path: PathBuf,
        is_open: bool,
    },
    /// Takes up what changed while the daemon was down. Unless the swap `is_awaited`, the reply
    /// comes before any new plugin file is compiled, and `tcp` and `engine` cannot change.
    Start {
        is_awaited: bool,
        reply: Reply<()>,
    },
    ClearNotes {
        user: String,
        notes: ClearNotes,
        reply: Reply<()>,
    },
    Reload(Trigger, Reply<()>),
    Rollback {
        user: String,
        to: Option<u64>,
        reply: Reply<()>,
    },
    Try(Box<TryBody>, TryQuery, Reply<Comparison>),
}

pub(crate) enum Trigger {
    Start,
    Edit,
    Signal,
    Reload(String),
    Rollback(String),
    Notes(String),
}

impl Trigger {
    pub(crate) fn entry(
        &self,
        generation: u64,
        error: Option<String>,
        changes: Vec<String>,
    ) -> SwapRecord {
        let (trigger, user) = match self {
            Self::Start => ("start", None),
            Self::Edit => ("edit", None),
            Self::Signal => ("signal", None),
            Self::Reload(user) => ("reload", Some(user.clone())),
            Self::Rollback(user) => ("rollback", Some(user.clone())),
            Self::Notes(user) => ("notes", Some(user.clone())),
        };
        SwapRecord { at: now(), trigger: trigger.into(), user, generation, error, changes }
    }
}

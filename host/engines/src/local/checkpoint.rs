//! The warning that a job may ask for before it is stopped.

use std::fmt;
use std::str::FromStr;

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};
use slotwise_core::Seconds;

/// A signal that comes some time before the walltime, or before an eviction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Checkpoint {
    /// How long before.
    pub delay: Seconds,
    /// What the job's process group gets.
    pub signal: CheckpointSignal,
}

/// A signal that a process can catch, written as `USR2`, `SIGUSR2` or `12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct CheckpointSignal(pub(super) Signal);

/// Text that names no [`CheckpointSignal`].
#[derive(Debug, thiserror::Error)]
#[error("expected a signal that a job can catch, such as USR1, TERM or 12")]
pub struct BadSignal;

impl Default for CheckpointSignal {
    fn default() -> Self {
        Self(Signal::SIGUSR2)
    }
}

impl FromStr for CheckpointSignal {
    type Err = BadSignal;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim().to_uppercase();
        let signal = match name.parse::<i32>() {
            Ok(number) => Signal::try_from(number),
            Err(_) => format!("SIG{}", name.trim_start_matches("SIG")).parse(),
        };
        match signal {
            Ok(Signal::SIGKILL | Signal::SIGSTOP) | Err(_) => Err(BadSignal),
            Ok(signal) => Ok(Self(signal)),
        }
    }
}

impl TryFrom<String> for CheckpointSignal {
    type Error = BadSignal;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for CheckpointSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_start_matches("SIG"))
    }
}

impl From<CheckpointSignal> for String {
    fn from(signal: CheckpointSignal) -> Self {
        signal.to_string()
    }
}

//! The `limits` table: what a policy may use.

use std::time::Duration;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use slotwise_core::Backoff;

use crate::document::{self, ParseError};
use crate::syntax::{Length, Precise};

/// What each policy may use. A call that passes any of these fails, and is undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Wall-clock time for all calls of one hook in one cycle, with the host's work on their behalf.
    /// What `select` takes does not count against `place`. Default: 2 seconds.
    pub time: Precise,
    /// Added to `time` for each waiting job. Default: 1 millisecond.
    pub time_per_job: Precise,
    /// All linear memories of one instance together. It also bounds each answer that the host
    /// builds for the policy. Default: 512 MiB.
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "Bytes")]
    pub memory: ByteSize,
    /// The elements of all tables of one instance together. Default: 1,000,000.
    pub table_elements: u32,
    /// WebAssembly's call stack, but not a stack that a language keeps in linear memory.
    /// Default: 1 MiB.
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "Bytes")]
    pub stack: ByteSize,
    /// What one call may return, pass to one host function, or leave in notes. Default: 32 MiB.
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "Bytes")]
    pub returned: ByteSize,
    /// Log, standard output and standard error of one hook in one cycle. Default: 64 KiB.
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "Bytes")]
    pub log: ByteSize,
    /// All that one plugin remembers. Default: 16 MiB.
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "Bytes")]
    pub notes: ByteSize,
    /// How many failures in a row set a policy aside. Default: 3.
    pub set_aside_after: u32,
    /// For how long at first; each further failure doubles it. Default: 10 seconds.
    pub set_aside_for: Length,
    /// For how long at most. Default: 1 hour.
    pub set_aside_at_most: Length,
    /// Processor time for compiling a plugin, which gets twice as much again for each MiB of its
    /// file. A plugin that needs more is refused. Default: 10 seconds.
    pub compile_time: Precise,
    /// Resident memory for compiling a plugin, which gets as much again for each 4 MiB of its file.
    /// A plugin that needs more is refused. Default: 256 MiB.
    #[serde(serialize_with = "exactly")]
    #[schemars(with = "Bytes")]
    pub compile_memory: ByteSize,
}

/// Stands in for `ByteSize` in a schema.
pub(crate) struct Bytes;

fn exactly<S: Serializer>(size: &ByteSize, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(size.as_u64())
}

impl Default for Limits {
    fn default() -> Self {
        let backoff = Backoff::default();
        Self {
            time: Precise(Duration::from_secs(2)),
            time_per_job: Precise(Duration::from_millis(1)),
            memory: ByteSize::mib(512),
            table_elements: 1_000_000,
            stack: ByteSize::mib(1),
            returned: ByteSize::mib(32),
            log: ByteSize::kib(64),
            notes: ByteSize::mib(16),
            set_aside_after: backoff.after_failures,
            set_aside_for: Length(backoff.first),
            set_aside_at_most: Length(backoff.longest),
            compile_time: Precise(Duration::from_secs(10)),
            compile_memory: ByteSize::mib(256),
        }
    }
}

impl Limits {
    /// When a policy that keeps failing is set aside.
    pub fn backoff(&self) -> Backoff {
        Backoff {
            after_failures: self.set_aside_after,
            first: self.set_aside_for.0,
            longest: self.set_aside_at_most.0,
        }
    }

    /// Whether a call that keeps to `other` could exceed one of these.
    pub fn are_tighter_than(&self, other: &Self) -> bool {
        let Self {
            time,
            time_per_job,
            memory,
            table_elements,
            stack,
            returned,
            log,
            notes,
            set_aside_after: _,
            set_aside_for: _,
            set_aside_at_most: _,
            compile_time: _,
            compile_memory: _,
        } = *self;
        time.0 < other.time.0
            || time_per_job.0 < other.time_per_job.0
            || memory < other.memory
            || table_elements < other.table_elements
            || stack < other.stack
            || returned < other.returned
            || log < other.log
            || notes < other.notes
    }

    /// Changes the limit that a file would call `key`.
    pub fn set(&mut self, key: &str, value: serde_json::Value) -> Result<(), ParseError> {
        let mut table = serde_json::json!(self);
        table[key] = value;
        *self = document::from_value(table)?;
        Ok(())
    }
}

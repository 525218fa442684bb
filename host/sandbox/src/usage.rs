//! What a policy instance has cost so far.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// A name that a policy has asked about, and that only the site or a job's owner gives a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lookup {
    /// A fact of the site.
    Fact(String),
    /// A fact of nodes.
    NodeFact(String),
    /// A label of jobs.
    Label(String),
}

impl Lookup {
    /// A policy may make up a name for each job, so only this many are kept.
    pub const KEPT_MAX: usize = 32;
    pub(crate) const NAME_BYTES_MAX: usize = 256;
}

/// Counters that any thread may read while the policy runs.
#[derive(Debug, Default)]
pub struct Usage {
    calls: AtomicU64,
    faults: AtomicU64,
    nanoseconds: AtomicU64,
    memory_bytes: AtomicU64,
    fuel: AtomicU64,
    lookups: Mutex<BTreeSet<Lookup>>,
}

impl Usage {
    /// How often it was called.
    pub fn calls(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    /// How many of those calls failed.
    pub fn faults(&self) -> u64 {
        self.faults.load(Relaxed)
    }

    /// The time that they took, with the host's work on their behalf.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }

    /// The size of its memory after the last call.
    pub fn memory_bytes(&self) -> u64 {
        self.memory_bytes.load(Relaxed)
    }

    /// The instructions that it has run, with an allowance for the lists that the host built for it.
    /// Unlike time, it is the same in every run. Only [`Sandbox::counting_fuel`](crate::Sandbox::counting_fuel)
    /// counts the instructions.
    pub fn fuel(&self) -> u64 {
        self.fuel.load(Relaxed)
    }

    /// The first facts and labels that it asked about.
    pub fn lookups(&self) -> BTreeSet<Lookup> {
        self.lookups.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn record_lookup(&self, lookup: Lookup) {
        let mut lookups = self.lookups.lock().unwrap_or_else(PoisonError::into_inner);
        if lookups.len() < Lookup::KEPT_MAX {
            lookups.insert(lookup);
        }
    }

    pub(crate) fn record_fuel(&self, fuel: u64) {
        self.fuel.fetch_add(fuel, Relaxed);
    }

    pub(crate) fn record_call(&self, time: Duration, memory_bytes: u64) {
        self.calls.fetch_add(1, Relaxed);
        self.record_time(time);
        self.memory_bytes.store(memory_bytes, Relaxed);
    }

    pub(crate) fn record_time(&self, time: Duration) {
        self.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    pub(crate) fn record_fault(&self) {
        self.faults.fetch_add(1, Relaxed);
    }
}

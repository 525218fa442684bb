//! What a policy instance has cost so far.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Counters that any thread may read while the policy runs.
#[derive(Debug, Default)]
pub struct Usage {
    calls: AtomicU64,
    faults: AtomicU64,
    nanoseconds: AtomicU64,
    memory_bytes: AtomicU64,
    fuel: AtomicU64,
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

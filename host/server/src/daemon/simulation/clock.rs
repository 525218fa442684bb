//! A clock that the simulation moves, and now and then sets.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use slotwise_core::Time;

use crate::clock::Clock;

pub(super) const BEGINNING: Time = 1_800_000_000;

#[derive(Clone, Default)]
pub(super) struct VirtualClock {
    elapsed: Arc<AtomicI64>,
    /// The sum of all jumps.
    offset: Arc<AtomicI64>,
}

impl VirtualClock {
    pub(super) fn now(&self) -> Time {
        BEGINNING + self.passed() + self.offset.load(Relaxed)
    }

    pub(super) fn passed(&self) -> Time {
        self.elapsed.load(Relaxed)
    }

    pub(super) fn advance(&self, seconds: Time) {
        self.elapsed.fetch_add(seconds, Relaxed);
    }

    pub(super) fn jump(&self, seconds: Time) {
        self.offset.fetch_add(seconds, Relaxed);
    }
}

impl Clock for VirtualClock {
    fn time_of_day(&self) -> Duration {
        Duration::from_secs(self.now() as u64)
    }

    fn elapsed(&self) -> Duration {
        Duration::from_secs(self.passed() as u64)
    }
}

//! The time of day, and noticing that it has been set.

use std::time::{Duration, Instant, UNIX_EPOCH};

use slotwise_controller::CLOCK_TOLERANCE;
use slotwise_core::Time;

pub(crate) trait Clock: Send + Sync {
    /// The time since the Unix epoch. It can be set forward or back.
    fn time_of_day(&self) -> Duration;

    /// The time since some fixed moment. It cannot be set.
    fn elapsed(&self) -> Duration;
}

pub(crate) struct SystemClock {
    made: Instant,
}

impl SystemClock {
    pub(crate) fn new() -> Self {
        Self { made: Instant::now() }
    }
}

impl Clock for SystemClock {
    fn time_of_day(&self) -> Duration {
        UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn elapsed(&self) -> Duration {
        self.made.elapsed()
    }
}

/// Finds the jumps of the time of day, by comparing it with the time that has really passed.
pub(crate) struct JumpDetector {
    offset_s: f64,
}

impl JumpDetector {
    pub(crate) fn new(clock: &dyn Clock) -> Self {
        Self { offset_s: offset_s(clock) }
    }

    /// By how many seconds the clock has been set forward since the last jump, if it has.
    pub(crate) fn jump(&mut self, clock: &dyn Clock) -> Option<Time> {
        let jump = (offset_s(clock) - self.offset_s).round() as Time;
        if jump.abs() <= CLOCK_TOLERANCE {
            return None;
        }
        self.offset_s += jump as f64;
        Some(jump)
    }
}

fn offset_s(clock: &dyn Clock) -> f64 {
    clock.time_of_day().as_secs_f64() - clock.elapsed().as_secs_f64()
}

//! Time, in whole seconds.

/// An instant: seconds since the Unix epoch, or since the start of a simulation.
pub type Time = i64;

/// A length of time.
pub type Seconds = u32;

/// The latest instant that input may name, about the year 36,000.
///
/// Sums of instants and walltimes stay far below `i64::MAX` because of it.
pub const TIME_MAX: Time = 1 << 40;

/// The longest walltime or guard: a hundred years.
pub const SECONDS_MAX: Seconds = 100 * 365 * 86_400;

/// The end of whatever does not end.
pub const FOREVER: Time = 1 << 62;

/// The instants from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The first instant.
    pub start: Time,
    /// The first instant after the window.
    pub end: Time,
}

impl Window {
    /// The window that opens at `start` and lasts `length` seconds.
    pub fn lasting(start: Time, length: Time) -> Self {
        Self { start, end: start + length }
    }

    /// Whether the window holds no instant.
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    /// Whether the two windows share an instant.
    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }

    /// What is left of the window at `now`.
    pub fn since(self, now: Time) -> Self {
        Self { start: self.start.max(now), end: self.end }
    }
}

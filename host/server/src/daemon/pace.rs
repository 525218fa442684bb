//! When the next cycle is due.

use std::time::{Duration, Instant};

use slotwise_core::Time;

/// Submissions alone may keep the daemon in cycles for a quarter of its time, but wait for one no
/// longer than a second.
const REST_FACTOR: u32 = 3;
const REST_MAX: Duration = Duration::from_secs(1);
/// A sleep does not notice that the time of day has jumped, so it lasts no longer than this.
const SLEEP_MAX: Duration = Duration::from_secs(60);

pub(super) struct Pace {
    due: Option<Instant>,
    rested: Instant,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { due: Some(Instant::now()), rested: Instant::now() }
    }

    /// Asks for a cycle at once.
    pub(super) fn hasten(&mut self) {
        self.due = Some(Instant::now());
    }

    /// Asks for a cycle once the last one has been paid for, so that a burst of submissions shares it.
    pub(super) fn request(&mut self) {
        self.due.get_or_insert(self.rested);
    }

    /// Notes a cycle that has just ended, and how long it took.
    pub(super) fn on_cycle(&mut self, time: Duration) {
        self.due = None;
        self.rested = Instant::now() + (time * REST_FACTOR).min(REST_MAX);
    }

    /// Makes a cycle that has been asked for due at once.
    #[cfg(test)]
    pub(super) fn skip_rest(&mut self) {
        if self.due.is_some() {
            self.hasten();
        }
    }

    /// How long until it is worth asking again, if a cycle is wanted at all. `wake_at` is by the
    /// time of day, which can jump.
    pub(super) fn rest(&self, wake_at: Option<Time>, since_epoch: Duration) -> Option<Duration> {
        let until_wake = wake_at.map(|time| {
            Duration::from_secs(time.max(0) as u64).saturating_sub(since_epoch).min(SLEEP_MAX)
        });
        let until_due = self.due.map(|due| due.saturating_duration_since(Instant::now()));
        match (until_due, until_wake) {
            (Some(due), Some(wake)) => Some(due.min(wake)),
            (due, wake) => due.or(wake),
        }
    }
}

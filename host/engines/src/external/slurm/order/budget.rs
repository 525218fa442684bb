//! The bound on updates.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The most updates that are sent in any `WINDOW`.
const UPDATES_MAX: usize = 600;
const WINDOW: Duration = Duration::from_secs(60);
/// How many of them only the jobs of the first `HEAD` places may use, so that those never wait for the rest.
const RESERVE: usize = 100;
const HEAD: usize = 50;

/// When each recent update was sent.
#[derive(Default)]
pub(super) struct Budget(VecDeque<Instant>);

impl Budget {
    /// How many updates may be sent now, if one of them is for the job at this place.
    pub(super) fn room(&self, place: usize, now: Instant) -> usize {
        let recent = self.0.len() - self.0.partition_point(|&at| now - at >= WINDOW);
        (UPDATES_MAX - if place < HEAD { 0 } else { RESERVE }).saturating_sub(recent)
    }

    pub(super) fn spend(&mut self, count: usize, now: Instant) {
        self.0.extend(std::iter::repeat_n(now, count));
        self.0.drain(..self.0.len().saturating_sub(UPDATES_MAX));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_minute_has_more_than_its_updates_and_some_are_kept_for_the_head() {
        let (mut budget, start) = (Budget::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        budget.spend(450, start);
        budget.spend(50, after(30));
        assert_eq!([budget.room(0, after(59)), budget.room(50, after(59))], [100, 0]);
        assert_eq!([budget.room(50, after(60)), budget.room(0, after(90))], [450, 600]);
    }
}

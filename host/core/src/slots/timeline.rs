//! Which units of one cell are held, and when.

use std::cell::Cell;

use crate::resources::portion::Portion;
use crate::{Time, Window};

/// So many steps stay in the processor's cache, and are quickest to bisect.
const FEW_STEPS: usize = 64;

/// Steps of `(from, held)`. Nothing is held before the first step, nor from the last one on.
///
/// Holds of the whole cell are not in here: the slots' bits say all there is to say about them.
#[derive(Clone, Debug, Default)]
pub(super) struct Timeline {
    starts: Vec<Time>,
    held: Vec<Portion>,
    /// The last instant that was looked up, and how many steps began by then.
    finger: Cell<(Time, usize)>,
}

impl Timeline {
    pub(super) fn is_unused(&self) -> bool {
        self.starts.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.starts.clear();
        self.held.clear();
    }

    /// Drops the steps that are over at `now`.
    #[inline]
    pub(super) fn advance(&mut self, now: Time) {
        if self.starts.get(1).is_some_and(|&second| second <= now) {
            let over = self.begun_by(now) - 1;
            self.starts.drain(..over);
            self.held.drain(..over);
        }
    }

    /// Joins the steps that hold the same. A step may begin only where a slot does, and the slots may be merged too.
    pub(super) fn merge(&mut self, now: Time) {
        let mut kept = 1;
        for step in 1..self.starts.len() {
            if self.held[step] != self.held[kept - 1] {
                self.starts[kept] = self.starts[step];
                self.held.swap(kept, step);
                kept += 1;
            }
        }
        self.starts.truncate(kept);
        self.held.truncate(kept);
        if self.held[0].is_empty() {
            // The first step stays, to show that the timeline is in use.
            self.starts[0] = self.starts[0].min(now);
        }
    }

    /// The units held at any time in the window.
    #[inline]
    pub(super) fn held(&self, window: Window) -> Portion {
        if self.starts.last().is_none_or(|&last| last <= window.start) {
            return Portion::default();
        }
        let first = self.begun_by(window.start).saturating_sub(1);
        let steps = self.starts[first..].iter().zip(&self.held[first..]);
        let mut union = Portion::default();
        steps.take_while(|&(&start, _)| start < window.end).for_each(|(_, held)| union.add(held));
        union
    }

    /// Hands `change` each step in the window, after cutting the steps at the window's edges.
    pub(super) fn update(&mut self, window: Window, mut change: impl FnMut(Window, &mut Portion)) {
        let (first, end) = (self.split(window.start), self.split(window.end));
        for step in first..end {
            change(
                Window { start: self.starts[step], end: self.starts[step + 1] },
                &mut self.held[step],
            );
        }
    }

    /// How many steps start at `time` or before.
    #[inline]
    fn begun_by(&self, time: Time) -> usize {
        if self.starts.len() <= FEW_STEPS {
            return self.starts.partition_point(|&start| start <= time);
        }
        let count = gallop(&self.starts, self.guess(time), time);
        self.finger.set((time, count));
        count
    }

    /// Bisecting a long timeline misses the cache at every probe. Steps are spread evenly enough
    /// for a guess from the last lookup to land a few away.
    fn guess(&self, time: Time) -> usize {
        let (last, (known, count)) = (self.starts.len() - 1, self.finger.get());
        let density = last as f64 / (self.starts[last] as f64 - self.starts[0] as f64);
        ((count as f64 + (time as f64 - known as f64) * density) as usize).min(last)
    }

    fn split(&mut self, at: Time) -> usize {
        let step = self.begun_by(at - 1);
        if self.starts.get(step) != Some(&at) {
            let held = step
                .checked_sub(1)
                .map_or_else(Portion::default, |before| self.held[before].clone());
            self.starts.insert(step, at);
            self.held.insert(step, held);
        }
        step
    }
}

/// How many of the sorted `starts` are at most `time`, found in widening strides from `guess`.
fn gallop(starts: &[Time], guess: usize, time: Time) -> usize {
    let (mut low, mut high, mut stride) = (guess, guess, 4);
    while low > 0 && starts[low] > time {
        (low, high, stride) = (low.saturating_sub(stride), low, 2 * stride);
    }
    while starts.get(high).is_some_and(|&start| start <= time) {
        (low, high, stride) = (high, starts.len().min(high + stride), 2 * stride);
    }
    low + starts[low..high].partition_point(|&start| start <= time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_guess_leads_to_what_bisecting_finds() {
        let starts: Vec<Time> = (0..100).map(|step| step * step).collect();
        for (guess, time) in
            (0..100).flat_map(|guess| (-7..9900).step_by(7).map(move |t| (guess, t)))
        {
            let expected = starts.partition_point(|&start| start <= time);
            assert_eq!(gallop(&starts, guess, time), expected, "{time} from {guess}");
        }
    }
}

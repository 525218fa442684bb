//! Amounts over time.

use std::collections::BTreeMap;

use crate::{FOREVER, Time, Window};

/// The load from each instant until the next. There is none before the first, nor from the last on.
#[derive(Clone, Debug, Default)]
pub(super) struct Counter<const N: usize>(BTreeMap<Time, [i128; N]>);

impl<const N: usize> Counter<N> {
    fn at(&self, time: Time) -> [i128; N] {
        self.0.range(..=time).next_back().map_or([0; N], |(_, load)| *load)
    }

    pub(super) fn add(&mut self, window: Window, load: [i128; N]) {
        for time in [window.end, window.start] {
            let before = self.at(time);
            self.0.insert(time, before);
        }
        for (_, step) in self.0.range_mut(window.start..window.end) {
            *step = std::array::from_fn(|index| step[index] + load[index]);
        }
    }

    /// Each load from `from` on, with the instant at which it ends.
    pub(super) fn steps(&self, from: Time) -> impl Iterator<Item = ([i128; N], Time)> {
        let mut load = self.at(from);
        let changes = self.0.range(from + 1..).map(|(&time, &next)| (time, next));
        let changes = changes.chain([(FOREVER, [0; N])]);
        changes.map(move |(until, next)| (std::mem::replace(&mut load, next), until))
    }
}

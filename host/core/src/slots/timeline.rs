//! Which units of one cell are held, and when.

use crate::portion::Portion;
use crate::{Time, Window};

/// Steps of `(from, held)`. Nothing is held before the first step, nor from the last one on.
///
/// Holds of the whole cell are not in here: the slots' bits say all there is to say about them.
#[derive(Clone, Debug, Default)]
pub(super) struct Timeline {
    starts: Vec<Time>,
    held: Vec<Portion>,
}

impl Timeline {
    pub(super) fn is_unused(&self) -> bool {
        self.starts.is_empty()
    }

    pub(super) fn clear(&mut self) {
        self.starts.clear();
        self.held.clear();
    }

    /// The units held at any time in the window.
    #[inline]
    pub(super) fn held(&self, window: Window) -> Portion {
        let first = self.starts.partition_point(|&start| start <= window.start).saturating_sub(1);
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

    fn split(&mut self, at: Time) -> usize {
        let step = self.starts.partition_point(|&start| start < at);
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

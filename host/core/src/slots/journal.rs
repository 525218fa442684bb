//! What was done to a slot set since some point, so that it can be taken back.

use crate::{Time, UnitSet, Window};

#[derive(Debug, Default)]
pub(crate) struct Journal {
    /// Those that were not released. No two overlap, so they can be released in any order.
    pub(crate) holds: Vec<(UnitSet, Window)>,
    /// Where slots may have been cut.
    pub(crate) edges: Vec<Time>,
    /// For how many more windows it has room. `None` once it has missed one.
    room: Option<usize>,
}

impl Journal {
    pub(super) fn begin(&mut self, room: usize) {
        self.holds.clear();
        self.edges.clear();
        self.room = Some(room);
    }

    pub(super) fn is_whole(&self) -> bool {
        self.room.is_some()
    }

    pub(super) fn give_up(&mut self) {
        self.room = None;
    }

    #[inline]
    pub(super) fn on_cut(&mut self, window: Window) {
        self.room = self.room.and_then(|room| room.checked_sub(1));
        if self.is_whole() {
            self.edges.extend([window.start, window.end]);
        }
    }

    #[inline]
    pub(super) fn on_hold(&mut self, units: &UnitSet, window: Window) {
        self.on_cut(window);
        if self.is_whole() {
            self.holds.push((units.clone(), window));
        }
    }

    pub(super) fn on_release(&mut self, units: &UnitSet, window: Window) {
        match self.holds.iter().rposition(|(held, during)| (held, *during) == (units, window)) {
            Some(index) => drop(self.holds.swap_remove(index)),
            None => self.give_up(),
        }
    }
}

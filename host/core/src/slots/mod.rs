//! The slot set: what is free, at every instant from now on.
//!
//! Time is cut into *slots* wherever something begins or ends. A slot does not list free units. It
//! has one bit for each cell in each [`AvailabilityBitmap`], which is all that whole-node requests
//! need and rules out most cells for the rest. Which units of a partly held cell are free is kept
//! once, in that cell's own [`Timeline`]. Tallies of free units in each slot rule out most windows
//! before any bit is read.

mod cell_bits;
mod journal;
mod pages;
mod resume;
mod room;
mod search;
mod tally;
#[cfg(test)]
mod tests;
mod timeline;

use std::sync::Arc;

pub(crate) use journal::Journal;
pub(crate) use resume::ResumePoints;
pub(crate) use room::Room;
pub(crate) use search::Search;

use crate::cluster::{LevelId, Piece};
use crate::matching::{AvailabilityBitmap, Demand};
use crate::resources::bits;
use crate::resources::portion::Portion;
use crate::{Cluster, Span, Time, UnitSet, Window};
use cell_bits::CellBits;
use pages::{Pages, Slots};
use tally::{Tallied, Tally};
use timeline::Timeline;

/// The bitmaps that every slot set has, by plane.
const IDLE: usize = 0;
const OPEN: usize = 1;

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Hold,
    Release,
}

#[derive(Debug)]
pub(crate) struct SlotSet {
    cluster: Arc<Cluster>,
    /// Which availability bitmap each plane of bits is, sorted.
    bitmaps: Vec<AvailabilityBitmap>,
    tallied: Tallied,
    /// A slot of the idle cluster.
    idle_row: Vec<u64>,
    idle_tally: Tally,
    pages: Pages,
    timelines: Vec<Timeline>,
    /// The cells whose timelines are in use, so that a reset need not visit every cell.
    partly_held: Vec<u32>,
    /// Room for the words that a change touches, and their bits.
    whole_words: Vec<(usize, u64)>,
    journal: Journal,
    /// No hold begins after this. So from then on, what is free at an instant stays free.
    last_hold: Time,
}

impl SlotSet {
    /// An idle slot set. It can search only for demands whose bitmaps it has.
    pub(crate) fn new(cluster: Arc<Cluster>, now: Time, bitmaps: &[AvailabilityBitmap]) -> Self {
        let mut bitmaps: Vec<AvailabilityBitmap> =
            [AvailabilityBitmap::Idle, AvailabilityBitmap::Open]
                .iter()
                .chain(bitmaps)
                .copied()
                .collect();
        bitmaps.sort_unstable();
        bitmaps.dedup();
        let level = |bitmap: &AvailabilityBitmap| {
            if let AvailabilityBitmap::AtLeast(level, _) = bitmap { Some(*level) } else { None }
        };
        let mut tallied: Vec<LevelId> = bitmaps.iter().filter_map(level).collect();
        tallied.dedup();
        let tallied = Tallied::first_of(&tallied);

        let cells = cluster.all_cells();
        let mut idle_row = vec![0; bitmaps.len() * cluster.words()];
        for (plane, bitmap) in idle_row.chunks_exact_mut(cluster.words()).zip(&bitmaps) {
            let AvailabilityBitmap::AtLeast(level, units) = *bitmap else {
                bits::insert(plane, cells);
                continue;
            };
            for cell in
                (cells.start..cells.end).filter(|&cell| cluster.leaves(cell, level).count >= units)
            {
                bits::insert(plane, Span::new(cell, cell + 1));
            }
        }
        let idle_tally = tallied.of_piece(&cluster, &Piece::Whole(cells));
        Self {
            pages: Pages::new(now, &idle_row, idle_tally),
            timelines: vec![Timeline::default(); cells.len() as usize],
            partly_held: Vec::new(),
            whole_words: Vec::new(),
            journal: Journal::default(),
            last_hold: now,
            cluster,
            bitmaps,
            tallied,
            idle_row,
            idle_tally,
        }
    }

    /// Frees everything and starts at `now`, keeping the memory.
    pub(crate) fn reset(&mut self, now: Time) {
        self.journal.give_up();
        self.last_hold = now;
        self.pages.reset(now, &self.idle_row, self.idle_tally);
        for cell in self.partly_held.drain(..) {
            self.timelines[cell as usize].clear();
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.pages.now()
    }

    /// Drops what is before `now`.
    pub(crate) fn advance(&mut self, now: Time) {
        self.pages.advance(now);
    }

    /// Joins the slots on both sides of an instant, at which no hold begins or ends.
    pub(crate) fn merge(&mut self, edge: Time) {
        self.pages.merge(edge);
    }

    /// From here on it notes what is done to it, up to so many windows.
    pub(crate) fn begin_journal(&mut self, room: usize) {
        self.journal.begin(room);
    }

    /// Ends the journal, and returns it if it is whole.
    pub(crate) fn take_journal(&mut self) -> Option<Journal> {
        self.journal.is_whole().then(|| std::mem::take(&mut self.journal))
    }

    /// Hands a journal back, for its memory alone. Its holds for later have been released.
    pub(crate) fn put_journal(&mut self, journal: Journal) {
        self.last_hold = self.now();
        self.journal = journal;
        self.journal.give_up();
    }

    /// Makes room for about this many more slots.
    pub(crate) fn reserve(&mut self, slots: usize) {
        self.pages.reserve(slots);
    }

    pub(crate) fn has_bitmaps(&self, bitmaps: &[AvailabilityBitmap]) -> bool {
        bitmaps.iter().all(|bitmap| self.bitmaps.binary_search(bitmap).is_ok())
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.pages.slot_count()
    }

    /// Holds units that are free throughout the window.
    pub(crate) fn hold(&mut self, units: &UnitSet, window: Window) {
        self.journal.on_hold(units, window);
        self.last_hold = self.last_hold.max(window.start);
        self.change(Change::Hold, units, window);
    }

    /// Fills an idle set with holds that have all begun, the one that ends last first. Each then
    /// changes a single slot, and none has to be searched for.
    pub(crate) fn hold_until<'a>(&mut self, holds: impl Iterator<Item = (&'a UnitSet, Time)>) {
        let (mut peeled, start, mut soonest) =
            (Vec::with_capacity(64), self.pages.now(), Time::MAX);
        for (units, end) in holds {
            debug_assert!(start < end && end <= soonest);
            if end < soonest {
                peeled.push(self.pages.peel(end));
                soonest = end;
            }
            self.change_slots(Change::Hold, units, Window { start, end }, Slots::FIRST);
        }
        self.pages.unfold(peeled);
    }

    /// What is free at an instant, in the terms that demands are first judged by.
    pub(crate) fn room_at(&self, time: Time) -> Room {
        Room::new(self.pages.tally(self.pages.locate(time)), self.tallied)
    }

    /// Whether the tallies alone say when the demand fits from this instant on, however long it lasts.
    #[inline]
    pub(crate) fn counts_tell(&self, demand: &Demand, from: Time) -> bool {
        self.last_hold <= from && demand.counts.is_some_and(|counted| self.tallied.has(counted))
    }

    /// The first start from `from` up to `latest` at which the tallies suffice.
    pub(crate) fn first_with_room(
        &self,
        demand: &Demand,
        from: Time,
        latest: Time,
    ) -> Option<Time> {
        self.first_with_tally(self.tallied.of_demand(demand), from, latest)
    }

    /// The same, as if `other` were held until `end`. It is free until then, and is a count of units.
    pub(crate) fn first_with_room_beside(
        &self,
        demand: &Demand,
        (other, end): (&Demand, Time),
        from: Time,
        latest: Time,
    ) -> Option<Time> {
        let [own, others] = [demand, other].map(|demand| self.tallied.of_demand(demand));
        let both = std::array::from_fn(|index| own[index] + others[index]);
        let beside = self.first_with_tally(both, from, latest.min(end - 1));
        beside.or_else(|| self.first_with_tally(own, from.max(end), latest))
    }

    fn first_with_tally(&self, wanted: Tally, from: Time, latest: Time) -> Option<Time> {
        let slot = self.pages.first_with_room(self.pages.locate(from), latest, wanted)?;
        Some(self.pages.start(slot).max(from)).filter(|&start| start <= latest)
    }

    /// Undoes one [`Self::hold`].
    pub(crate) fn release(&mut self, units: &UnitSet, window: Window) {
        self.journal.on_release(units, window);
        self.change(Change::Release, units, window);
    }

    /// Holds units even where they are held already, as when a busy node goes down. Returns
    /// whether any was.
    pub(crate) fn cover(&mut self, units: &UnitSet, window: Window) -> bool {
        if window.is_empty() {
            return false;
        }
        let free = self.free_among(units, window);
        self.hold(&free, window);
        let contested = units.difference(&free);
        if let Some(middle) = self.pages.edge_inside(window).filter(|_| !contested.is_empty()) {
            self.cover(&contested, Window { start: window.start, end: middle });
            self.cover(&contested, Window { start: middle, end: window.end });
        }
        !contested.is_empty()
    }

    /// Makes a slot start at each end of the window.
    pub(crate) fn split(&mut self, window: Window) {
        self.journal.on_cut(window);
        self.pages.cut(window);
    }

    /// The start of the slot after the one that holds `time`.
    pub(crate) fn next_edge(&self, time: Time) -> Option<Time> {
        let next = self.pages.next(self.pages.locate(time))?;
        Some(self.pages.start(next)).filter(|&edge| edge < crate::FOREVER)
    }

    /// The units that are free throughout the window.
    pub(crate) fn free(&self, window: Window) -> UnitSet {
        self.free_in(&self.idle_row[self.words_of(OPEN)], window)
    }

    /// Those of `units` that are free throughout the window. They need not exist.
    pub(crate) fn free_among(&self, units: &UnitSet, window: Window) -> UnitSet {
        let mut cells = vec![0; self.cluster.words()];
        self.cluster.cut(&units.within(self.cluster.units()).collect(), |piece| match piece {
            Piece::Whole(whole) => bits::insert(&mut cells, whole),
            Piece::Partial(cell, _) => bits::insert(&mut cells, Span::new(cell, cell + 1)),
        });
        self.free_in(&cells, window).intersection(units)
    }

    fn free_in(&self, cells: &[u64], window: Window) -> UnitSet {
        let mut open = cells.to_vec();
        for stretch in self.pages.stretches(self.pages.slots_of(window)) {
            self.pages.intersect(&stretch, self.words_of(OPEN).start, &mut open);
        }
        let mut free = Vec::new();
        for cell in bits::runs(&open, self.cluster.all_cells()).flat_map(|run| run.start..run.end) {
            let units = self.cluster.cell(cell).units;
            let keep = |gap: Span| free.push(gap.offset(units.start));
            self.held(cell, window).lowest_gaps(Span::new(0, units.len()), u32::MAX, keep);
        }
        free.into_iter().collect()
    }

    /// The units held at any time in the window, in a cell that is not held whole.
    pub(crate) fn held(&self, cell: u32, window: Window) -> Portion {
        self.timelines[cell as usize].held(window)
    }

    fn words_of(&self, plane: usize) -> std::ops::Range<usize> {
        plane * self.cluster.words()..(plane + 1) * self.cluster.words()
    }

    fn change(&mut self, change: Change, units: &UnitSet, window: Window) {
        let slots = self.pages.cut(window);
        self.change_slots(change, units, window, slots);
    }

    fn change_slots(&mut self, change: Change, units: &UnitSet, window: Window, slots: Slots) {
        let Self {
            cluster,
            bitmaps,
            tallied,
            idle_row,
            pages,
            timelines,
            partly_held,
            whole_words,
            ..
        } = self;
        let mut total = Tally::default();
        whole_words.clear();
        cluster.cut(units, |piece| {
            total
                .iter_mut()
                .zip(tallied.of_piece(cluster, &piece))
                .for_each(|(total, n)| *total += n);
            match piece {
                Piece::Whole(cells) => {
                    for (word, mask) in bits::masks(cells) {
                        match whole_words.last_mut() {
                            Some(last) if last.0 == word => last.1 |= mask,
                            _ => whole_words.push((word, mask)),
                        }
                    }
                }
                Piece::Partial(cell, portion) => {
                    let timeline = &mut timelines[cell as usize];
                    if timeline.is_unused() {
                        partly_held.push(cell);
                    }
                    timeline.advance(pages.now());
                    let mut cell_bits = CellBits { cluster, bitmaps, pages, cell, change };
                    timeline.update(window, |during, held| {
                        let slots = if during == window { Some(slots) } else { None };
                        cell_bits.update(during, slots, held, &portion);
                    });
                    if change == Change::Release {
                        timeline.merge(pages.now());
                    }
                }
            }
        });
        // A cell that is taken whole is clear in every bitmap, and gets its own bits again when it
        // comes back.
        let words = whole_words.len();
        for plane in (1..bitmaps.len()).map(|plane| plane * cluster.words()) {
            for index in 0..words {
                let (word, mask) = whole_words[index];
                whole_words.push((plane + word, mask & idle_row[plane + word]));
            }
        }
        if words > 0 {
            pages.change_bits(change, slots, whole_words);
        }
        pages.change_tallies(change, slots, total);
    }
}

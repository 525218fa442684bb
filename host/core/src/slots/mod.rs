//! The slot set: what is free, at every instant from now on.
//!
//! Time is cut into *slots* wherever something begins or ends. A slot does not list free units.
//! It has one bit for each cell and [`Gauge`], which is all that whole-node requests need and
//! rules out most cells for the rest. Which units of a partly held cell are free is kept once, in
//! that cell's own [`Timeline`]. Tallies of free units in each slot rule out most windows before
//! any bit is read.

mod pages;
mod resume;
mod search;
#[cfg(test)]
mod tests;
mod timeline;

use std::sync::Arc;

pub(crate) use resume::ResumePoints;
pub(crate) use search::Search;

use crate::cluster::{LevelId, Piece};
use crate::matching::{Demand, Gauge};
use crate::portion::Portion;
use crate::{Cluster, Span, Time, UnitSet, Window, bits};
use pages::{Pages, TALLIED_LEVELS, Tally};
use timeline::Timeline;

/// The gauges that every slot set has, by plane.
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
    /// The gauge of each plane of bits, sorted.
    gauges: Vec<Gauge>,
    /// The leaf levels whose free units each slot tallies, after its idle cells.
    tallied: Vec<LevelId>,
    /// A slot of the idle cluster.
    idle_row: Vec<u64>,
    idle_tally: Tally,
    pages: Pages,
    timelines: Vec<Timeline>,
    /// The cells whose timelines are in use, so that a reset need not visit every cell.
    partly_held: Vec<u32>,
    whole_words: Vec<(usize, u64)>,
}

impl SlotSet {
    /// An idle slot set. It can search only for demands whose gauges it has.
    pub(crate) fn new(cluster: Arc<Cluster>, now: Time, gauges: &[Gauge]) -> Self {
        let mut gauges: Vec<Gauge> =
            [Gauge::Idle, Gauge::Open].iter().chain(gauges).copied().collect();
        gauges.sort_unstable();
        gauges.dedup();
        let level =
            |gauge: &Gauge| if let Gauge::AtLeast(level, _) = gauge { Some(*level) } else { None };
        let mut tallied: Vec<LevelId> = gauges.iter().filter_map(level).collect();
        tallied.dedup();
        tallied.truncate(TALLIED_LEVELS);

        let cells = cluster.all_cells();
        let mut idle_row = vec![0; gauges.len() * cluster.words()];
        for (plane, gauge) in idle_row.chunks_exact_mut(cluster.words()).zip(&gauges) {
            let Gauge::AtLeast(level, units) = *gauge else {
                bits::insert(plane, cells);
                continue;
            };
            for cell in
                (cells.start..cells.end).filter(|&cell| cluster.leaves(cell, level).count >= units)
            {
                bits::insert(plane, Span::new(cell, cell + 1));
            }
        }
        let idle_tally = tally_of(&cluster, &tallied, &Piece::Whole(cells));
        Self {
            pages: Pages::new(now, &idle_row, idle_tally),
            timelines: vec![Timeline::default(); cells.len() as usize],
            partly_held: Vec::new(),
            whole_words: Vec::new(),
            cluster,
            gauges,
            tallied,
            idle_row,
            idle_tally,
        }
    }

    /// Frees everything and starts at `now`, keeping the memory.
    pub(crate) fn reset(&mut self, now: Time) {
        self.pages.reset(now, &self.idle_row, self.idle_tally);
        for cell in self.partly_held.drain(..) {
            self.timelines[cell as usize].clear();
        }
    }

    pub(crate) fn has_gauges(&self, gauges: &[Gauge]) -> bool {
        gauges.iter().all(|gauge| self.gauges.binary_search(gauge).is_ok())
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.pages.slot_count()
    }

    /// Holds units that are free throughout the window.
    pub(crate) fn hold(&mut self, units: &UnitSet, window: Window) {
        self.change(Change::Hold, units, window);
    }

    /// Undoes one [`Self::hold`].
    pub(crate) fn release(&mut self, units: &UnitSet, window: Window) {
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
        self.pages.split(window.start);
        self.pages.split(window.end);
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

    fn tally_for(&self, demand: &Demand) -> Tally {
        let mut tally = [demand.idle_cells, 0, 0, 0];
        for (count, level) in tally[1..].iter_mut().zip(&self.tallied) {
            *count = demand.fewest_units[level.index()];
        }
        tally
    }

    fn change(&mut self, change: Change, units: &UnitSet, window: Window) {
        let Self {
            cluster,
            gauges,
            tallied,
            idle_row,
            pages,
            timelines,
            partly_held,
            whole_words,
            ..
        } = self;
        pages.split(window.start);
        pages.split(window.end);
        let slots = pages.slots_of(window);
        let mut total = Tally::default();
        whole_words.clear();
        cluster.cut(units, |piece| {
            total
                .iter_mut()
                .zip(tally_of(cluster, tallied, &piece))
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
                    partly_held.extend(timeline.is_unused().then_some(cell));
                    let mut gauged = GaugedCell { cluster, gauges, pages, cell, change };
                    timeline.update(window, |during, held| {
                        let slots = if during == window { Some(slots) } else { None };
                        gauged.update(during, slots, held, &portion);
                    });
                }
            }
        });
        // A cell that is taken whole passes no gauge, and passes its own again when it comes back.
        let planes = (0..idle_row.len()).step_by(cluster.words());
        let words = planes
            .flat_map(|plane| whole_words.iter().map(move |&(word, mask)| (plane + word, mask)));
        pages.change_bits(change, slots, words.map(|(word, mask)| (word, mask & idle_row[word])));
        pages.change_tallies(change, slots, total);
    }
}

fn tally_of(cluster: &Cluster, tallied: &[LevelId], piece: &Piece) -> Tally {
    let mut tally = Tally::default();
    if let Piece::Whole(cells) = piece {
        tally[0] = cells.len();
    }
    for (count, &level) in tally[1..].iter_mut().zip(tallied) {
        *count = cluster.count_in(piece, level);
    }
    tally
}

/// Keeps one cell's bits in step with its timeline.
struct GaugedCell<'a> {
    cluster: &'a Cluster,
    gauges: &'a [Gauge],
    pages: &'a mut Pages,
    cell: u32,
    change: Change,
}

impl GaugedCell<'_> {
    fn update(
        &mut self,
        during: Window,
        slots: Option<pages::Slots>,
        held: &mut Portion,
        portion: &Portion,
    ) {
        if self.change == Change::Release {
            held.remove(portion);
        }
        // From here on, `held` is the state without the portion, whichever way the change goes.
        let is_idle_without = held.is_empty();
        let mut planes = smallvec::SmallVec::<[usize; 8]>::new();
        planes.extend(is_idle_without.then_some(IDLE));
        let mut counted = None;
        for (plane, gauge) in self.gauges.iter().enumerate() {
            let Gauge::AtLeast(level, units) = *gauge else { continue };
            let (_, with, without) = *match &mut counted {
                Some(known @ (_, _, _)) if known.0 == level => known,
                unknown => {
                    let leaves = self.cluster.leaves(self.cell, level);
                    let without = leaves.count - held.shared(&leaves.units);
                    unknown.insert((level, without - portion.shared(&leaves.units), without))
                }
            };
            planes.extend((with < units && units <= without).then_some(plane));
        }
        if !planes.is_empty() {
            let slots = slots.unwrap_or_else(|| self.pages.slots_of(during));
            let (words, cell) = (self.cluster.words(), self.cell as usize);
            let bits = planes.iter().map(|plane| (plane * words + cell / 64, 1 << (cell % 64)));
            self.pages.change_bits(self.change, slots, bits);
            if is_idle_without {
                self.pages.change_tallies(self.change, slots, [1, 0, 0, 0]);
            }
        }
        if self.change == Change::Hold {
            held.add(portion);
        }
    }
}

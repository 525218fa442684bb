//! The earliest window in which a demand fits.
//!
//! Windows are judged from their far end. If the last few slots of one cannot serve the demand
//! together, then neither can any window that covers them, and the search jumps past them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::pages::{Position, Slots, Stretch};
use super::resume::ResumePoints;
use super::{OPEN, SlotSet};
use crate::matching::{Demand, Matcher, Vacancy};
use crate::resources::bits;
use crate::resources::portion::Portion;
use crate::{Candidate, FOREVER, Span, Time, UnitSet, Window};

/// Searches one slot set, and remembers what it learns while that set only gains holds.
#[derive(Debug, Default)]
pub(crate) struct Search {
    resume_points: ResumePoints,
    /// For each bitmap of each probe: where the probe's cells start in `found`, and the plane in a row.
    planes: Vec<(usize, usize)>,
    /// The cells of each probe, one set after another.
    found: Vec<u64>,
    saved: Vec<u64>,
    picks: Vec<Span>,
}

struct During<'a> {
    slots: &'a SlotSet,
    window: Window,
    found: &'a [u64],
}

impl Vacancy for During<'_> {
    fn cells(&self, probe: usize) -> &[u64] {
        &self.found[self.slots.words_of(probe)]
    }

    #[inline]
    fn held(&self, cell: u32) -> Portion {
        self.slots.held(cell, self.window)
    }
}

impl Search {
    /// Must be called whenever the slot set gives anything back.
    pub(crate) fn forget(&mut self) {
        self.resume_points.clear();
    }

    /// The first start in `starts` at which the demand fits for `length`, and its lowest units then.
    pub(crate) fn earliest(
        &mut self,
        slots: &SlotSet,
        demand: &Arc<Demand>,
        length: Time,
        starts: RangeInclusive<Time>,
    ) -> Option<(Time, UnitSet)> {
        let (from, latest) = starts.into_inner();
        self.aim(slots, demand);
        let mut start = from;
        if latest == FOREVER {
            // Searching from the resume point, even if `from` is later, is what moves that point on.
            let point = self.resume_points.find(demand, &slots.cluster);
            let known = self.resume_points.bound(point, length).max(slots.pages.now());
            let first = self.first_lenient_fit(slots, demand, length, known, latest);
            self.resume_points.record(point, length, first.unwrap_or(FOREVER));
            start = first?;
            if start < from {
                let mut late = self.resume_points.take_late(point);
                let first = late.search(from, length, |from, latest| {
                    let from = self.resume_points.late_bound(point, from, length);
                    self.first_lenient_fit(slots, demand, length, from, latest)
                });
                self.resume_points.put_late(point, late);
                start = first?;
            }
            if !demand.competes {
                return Some((start, UnitSet::of_picks(&self.picks)));
            }
        }
        loop {
            start = self.first_lenient_fit(slots, demand, length, start, latest)?;
            let during =
                During { slots, window: Window::lasting(start, length), found: &self.found };
            if !demand.competes
                || Matcher::new(&slots.cluster, &during, &mut self.picks).serve(demand)
            {
                return Some((start, UnitSet::of_picks(&self.picks)));
            }
            start = slots.pages.start(slots.pages.next(slots.pages.locate(start))?);
        }
    }

    /// As [`Self::earliest`], but as if the demand's parts did not compete. No hold makes it earlier.
    pub(crate) fn earliest_lenient(
        &mut self,
        slots: &SlotSet,
        demand: &Demand,
        length: Time,
        starts: RangeInclusive<Time>,
    ) -> Option<Time> {
        self.aim(slots, demand);
        self.first_lenient_fit(slots, demand, length, *starts.start(), *starts.end())
    }

    /// The nodes that could supply some of the demand in the window.
    pub(crate) fn candidates(
        &mut self,
        slots: &SlotSet,
        demand: &Demand,
        window: Window,
    ) -> Vec<Candidate> {
        let cluster = &slots.cluster;
        self.aim(slots, demand);
        self.look_at(slots, demand, window);
        let mut cells = vec![0; cluster.words()];
        for found in self.found.chunks_exact(cluster.words()) {
            cells.iter_mut().zip(found).for_each(|(word, found)| *word |= found);
        }
        let mut candidates = Vec::with_capacity(bits::count(&cells) as usize);
        for number in bits::runs(&cells, cluster.all_cells()).flat_map(|run| run.start..run.end) {
            let (cell, held) = (cluster.cell(number), slots.held(number, window));
            let (total_units, free_units) = (cell.units.len(), cell.units.len() - held.len());
            if let Some(node) = cell.node.filter(|_| free_units > 0) {
                candidates.push(Candidate { node, free_units, total_units, held });
            }
        }
        candidates
    }

    /// The units that the demand gets in the window if cells are tried by `ranks`, lowest first.
    pub(crate) fn ranked(
        &mut self,
        slots: &SlotSet,
        demand: &Demand,
        window: Window,
        ranks: &[u32],
    ) -> Option<UnitSet> {
        self.aim(slots, demand);
        self.look_at(slots, demand, window);
        let during = During { slots, window, found: &self.found };
        let is_served =
            Matcher::new(&slots.cluster, &during, &mut self.picks).ranked(ranks).serve(demand);
        is_served.then(|| UnitSet::of_picks(&self.picks))
    }

    fn aim(&mut self, slots: &SlotSet, demand: &Demand) {
        self.planes.clear();
        for (index, probe) in demand.probes.iter().enumerate() {
            for bitmap in &probe.bitmaps {
                // Without the bitmap the search is slower, but no less right.
                let plane = slots.bitmaps.binary_search(bitmap).unwrap_or(OPEN);
                self.planes.push((slots.words_of(index).start, slots.words_of(plane).start));
            }
        }
    }

    /// Leaves the lenient match in `picks`, and the window's cells in `found`.
    fn first_lenient_fit(
        &mut self,
        slots: &SlotSet,
        demand: &Demand,
        length: Time,
        from: Time,
        latest: Time,
    ) -> Option<Time> {
        if from >= FOREVER {
            return None;
        }
        let (pages, wanted) = (&slots.pages, slots.tallied.of_demand(demand));
        let mut from = (pages.locate(from), from);
        loop {
            let (start, covered) =
                pages.next_with_room(from, latest.min(FOREVER - 1), length, wanted)?;
            let window = Window::lasting(start, length);
            let hopeless = match self.hopeless_tail(slots, demand, covered) {
                Some(hopeless) => hopeless,
                None if self.matches(slots, demand, window) => return Some(start),
                None if start == latest => return None,
                None => self.unmatched_tail(slots, demand, window),
            };
            let next = pages.next(hopeless)?;
            from = (next, pages.start(next));
        }
    }

    /// The last slot from which the rest of `covered` has too few cells, if there is one.
    fn hopeless_tail(
        &mut self,
        slots: &SlotSet,
        demand: &Demand,
        covered: Slots,
    ) -> Option<Position> {
        self.start_looking(demand);
        let page = self.first_hopeless(slots, demand, slots.pages.stretches(covered).rev())?;
        let few = self.first_hopeless(slots, demand, page.backwards_by(4))?;
        self.first_hopeless(slots, demand, few.backwards_by(1)).map(|slot| slot.first())
    }

    /// Narrows `found` by each stretch in turn, and stops before one that would leave too few cells.
    #[inline]
    fn first_hopeless(
        &mut self,
        slots: &SlotSet,
        demand: &Demand,
        mut stretches: impl Iterator<Item = Stretch>,
    ) -> Option<Stretch> {
        let hopeless = stretches.find(|stretch| {
            self.saved.clone_from(&self.found);
            self.narrow(slots, stretch);
            !demand.could_fit(&slots.cluster, &self.found)
        })?;
        std::mem::swap(&mut self.saved, &mut self.found);
        Some(hopeless)
    }

    /// The last slot from which the rest of a window that did not match does not match either.
    fn unmatched_tail(&mut self, slots: &SlotSet, demand: &Demand, window: Window) -> Position {
        // The tail from `unsure.start` fails, and the one from `unsure.end` does not.
        let mut unsure = window;
        while let Some(start) = slots.pages.edge_inside(unsure) {
            let tail = Window { start, end: window.end };
            self.look_at(slots, demand, tail);
            if self.matches(slots, demand, tail) {
                unsure.end = start;
            } else {
                unsure.start = start;
            }
        }
        slots.pages.locate(unsure.start)
    }

    fn matches(&mut self, slots: &SlotSet, demand: &Demand, window: Window) -> bool {
        let during = During { slots, window, found: &self.found };
        Matcher::new(&slots.cluster, &during, &mut self.picks).lenient().serve(demand)
    }

    fn look_at(&mut self, slots: &SlotSet, demand: &Demand, window: Window) {
        self.start_looking(demand);
        slots
            .pages
            .stretches(slots.pages.slots_of(window))
            .for_each(|stretch| self.narrow(slots, &stretch));
    }

    fn start_looking(&mut self, demand: &Demand) {
        self.found.clear();
        demand.probes.iter().for_each(|probe| self.found.extend_from_slice(&probe.cells));
    }

    #[inline]
    fn narrow(&mut self, slots: &SlotSet, stretch: &Stretch) {
        for &(probe, plane) in &self.planes {
            slots.pages.intersect(
                stretch,
                plane,
                &mut self.found[probe..][..slots.cluster.words()],
            );
        }
    }
}

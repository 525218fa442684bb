//! The slots themselves, in time order, a few dozen to a page.
//!
//! Each slot has a *row* of bits. A page adds two rows of its own, so that a long window costs one
//! step for each page instead of one for each slot: the *summary* is the intersection of all its
//! slots, and the *veil* hides bits in all of them at once. A slot's true bits are `row & veil`.

use std::ops::Range;

use multiversion::multiversion;

use super::Change;
use super::tally::{Tally, first_that_suffices, last_that_lacks};
use crate::resources::bits;
use crate::{Time, Window};

const PAGE_SLOTS: usize = if cfg!(test) { 4 } else { 32 };

/// Where a slot is. Splitting any slot moves the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    page: usize,
    index: usize,
}

/// The slots from `first` to `last`, both included.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slots {
    first: Position,
    last: Position,
}

impl Slots {
    pub(super) const FIRST: Self =
        Self { first: Position { page: 0, index: 0 }, last: Position { page: 0, index: 0 } };
}

/// Neighbouring slots of one page.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    page: usize,
    indexes: Range<usize>,
}

impl Stretch {
    pub(super) fn first(&self) -> Position {
        Position { page: self.page, index: self.indexes.start }
    }

    /// Pieces of at most `size` slots, the last one first.
    pub(super) fn backwards_by(&self, size: usize) -> impl Iterator<Item = Self> + use<> {
        let (page, Range { start, mut end }) = (self.page, self.indexes.clone());
        std::iter::from_fn(move || {
            let indexes = end.saturating_sub(size).max(start)..end;
            end = indexes.start;
            (!indexes.is_empty()).then_some(Self { page, indexes })
        })
    }
}

/// A slot that is in no page yet.
pub(super) struct Loose {
    start: Time,
    tally: Tally,
    row: usize,
}

#[derive(Debug)]
struct Page {
    len: usize,
    /// Rows are named by where they start in [`Pages::bits`].
    summary: usize,
    veil: usize,
    /// Those past `len` are `Time::MAX`.
    starts: [Time; PAGE_SLOTS],
    tallies: [Tally; PAGE_SLOTS],
    rows: [usize; PAGE_SLOTS],
}

/// Comparing them all at once is quicker than bisecting, where each load waits for the last.
#[multiversion(targets("x86_64+avx2"))]
fn begun_by(starts: &[Time; PAGE_SLOTS], time: Time) -> usize {
    starts.iter().map(|&start| usize::from(start <= time)).sum()
}

impl Page {
    /// The slot that holds an instant of this page.
    #[inline]
    fn index_of(&self, time: Time) -> usize {
        begun_by(&self.starts, time) - 1
    }

    fn truncate(&mut self, len: usize) {
        self.len = len;
        self.starts[len..].fill(Time::MAX);
    }

    fn empty() -> Box<Self> {
        Box::new(Self {
            len: 0,
            summary: 0,
            veil: 0,
            starts: [Time::MAX; PAGE_SLOTS],
            tallies: [Tally::default(); PAGE_SLOTS],
            rows: [0; PAGE_SLOTS],
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Pages {
    /// The start of each page's first slot.
    starts: Vec<Time>,
    #[expect(clippy::vec_box, reason = "a new page moves all later ones, which must be cheap")]
    pages: Vec<Box<Page>>,
    bits: Vec<u64>,
    /// Those of slots and pages that are gone.
    spare_rows: Vec<usize>,
    row_words: usize,
    slot_count: usize,
}

impl Pages {
    pub(super) fn new(now: Time, row: &[u64], tally: Tally) -> Self {
        let mut pages = Self::default();
        pages.pages.push(Page::empty());
        pages.reset(now, row, tally);
        pages
    }

    /// Leaves one endless slot.
    pub(super) fn reset(&mut self, now: Time, row: &[u64], tally: Tally) {
        self.bits.clear();
        self.spare_rows.clear();
        (0..3).for_each(|_| self.bits.extend_from_slice(row));
        self.starts.clear();
        self.starts.push(now);
        self.pages.truncate(1);
        (self.row_words, self.slot_count) = (row.len(), 1);
        let page = &mut self.pages[0];
        page.truncate(1);
        (page.summary, page.veil) = (0, row.len());
        (page.starts[0], page.tallies[0], page.rows[0]) = (now, tally, 2 * row.len());
    }

    /// Saves moving every row each time that they outgrow their memory. What is not used is never
    /// touched, and costs nothing.
    pub(super) fn reserve(&mut self, slots: usize) {
        // Growing in place would copy, and so touch, the unused part too.
        let (words, mut roomier) = ((slots + slots / 4) * self.row_words, Vec::new());
        if self.bits.capacity() < words && roomier.try_reserve(2 * words).is_ok() {
            roomier.append(&mut self.bits);
            self.bits = roomier;
        }
    }

    /// A copy of the only slot, to follow it from `start` on.
    pub(super) fn peel(&mut self, start: Time) -> Loose {
        debug_assert_eq!(self.slot_count, 1);
        let Page { tallies: [tally, ..], summary, .. } = *self.pages[0];
        Loose { start, tally, row: self.copy_row(summary) }
    }

    /// Puts what was [peeled](Self::peel) behind the only slot. That has gained holds all along, so
    /// the last to be peeled comes first, and each page's first slot is also its summary.
    pub(super) fn unfold(&mut self, mut peeled: Vec<Loose>) {
        peeled.push(self.peel(self.now()));
        // Changes to the only slot went to the veil, so its own row still hides nothing.
        let clear = self.pages[0].rows[0];
        let mut spare = self.pages.pop();
        self.starts.clear();
        self.slot_count = peeled.len();
        for slots in peeled.rchunks(PAGE_SLOTS * 3 / 4) {
            let mut page = spare.take().unwrap_or_else(Page::empty);
            for (index, &Loose { start, tally, row }) in slots.iter().rev().enumerate() {
                (page.starts[index], page.tallies[index], page.rows[index]) = (start, tally, row);
            }
            page.len = slots.len();
            (page.summary, page.veil) = (self.copy_row(page.rows[0]), self.copy_row(clear));
            self.starts.push(page.starts[0]);
            self.pages.push(page);
        }
    }

    pub(super) fn now(&self) -> Time {
        self.starts[0]
    }

    pub(super) fn slot_count(&self) -> usize {
        self.slot_count
    }

    /// Drops the slots that are over at `now`, and makes the first begin then.
    pub(super) fn advance(&mut self, now: Time) {
        let Position { page, index } = self.locate(now);
        for _ in 0..page {
            self.remove(0, 0..self.pages[0].len);
        }
        if index > 0 {
            self.remove(0, 0..index);
        }
        (self.starts[0], self.pages[0].starts[0]) = (now, now);
    }

    /// Drops the slot that starts at `edge`, if one does. It is not the first, and is like the one before.
    pub(super) fn merge(&mut self, edge: Time) {
        let slot = self.locate(edge);
        if self.start(slot) == edge {
            self.remove(slot.page, slot.index..slot.index + 1);
        }
    }

    fn remove(&mut self, number: usize, indexes: Range<usize>) {
        let page = &mut *self.pages[number];
        self.spare_rows.extend(&page.rows[indexes.clone()]);
        self.slot_count -= indexes.len();
        if indexes.len() == page.len {
            self.spare_rows.extend([page.summary, page.veil]);
            self.starts.remove(number);
            self.pages.remove(number);
            return;
        }
        page.starts.copy_within(indexes.end..page.len, indexes.start);
        page.tallies.copy_within(indexes.end..page.len, indexes.start);
        page.rows.copy_within(indexes.end..page.len, indexes.start);
        page.truncate(page.len - indexes.len());
        if indexes.start == 0 {
            self.starts[number] = page.starts[0];
            self.summarise(number);
        }
    }

    /// The slot that holds an instant, which is not before the first slot.
    pub(super) fn locate(&self, time: Time) -> Position {
        let page = self.starts.partition_point(|&start| start <= time) - 1;
        Position { page, index: self.pages[page].index_of(time) }
    }

    /// [`Self::locate`], for an instant in this slot or not long after it.
    #[inline]
    fn locate_from(&self, Position { mut page, .. }: Position, time: Time) -> Position {
        let later = &self.starts[page + 1..];
        page += match later.iter().take(4).position(|&start| start > time) {
            Some(passed) => passed,
            None => later.partition_point(|&start| start <= time),
        };
        Position { page, index: self.pages[page].index_of(time) }
    }

    pub(super) fn slots_of(&self, window: Window) -> Slots {
        let first = self.locate(window.start);
        Slots { first, last: self.locate_from(first, window.end - 1) }
    }

    pub(super) fn tally(&self, slot: Position) -> Tally {
        self.pages[slot.page].tallies[slot.index]
    }

    pub(super) fn start(&self, slot: Position) -> Time {
        self.pages[slot.page].starts[slot.index]
    }

    pub(super) fn next(&self, Position { page, index }: Position) -> Option<Position> {
        if index + 1 < self.pages[page].len {
            return Some(Position { page, index: index + 1 });
        }
        (page + 1 < self.pages.len()).then_some(Position { page: page + 1, index: 0 })
    }

    /// The start of a slot about halfway through the window's slots, if it has more than one.
    pub(super) fn edge_inside(&self, window: Window) -> Option<Time> {
        let Slots { first, last } = self.slots_of(window);
        let middle = match last.page - first.page {
            0 if first == last => return None,
            0 => Position { page: first.page, index: (first.index + last.index).div_ceil(2) },
            _ => Position { page: (first.page + last.page).div_ceil(2), index: 0 },
        };
        Some(self.start(middle))
    }

    pub(super) fn stretches(&self, slots: Slots) -> impl DoubleEndedIterator<Item = Stretch> + '_ {
        (slots.first.page..slots.last.page + 1)
            .map(move |page| stretch(slots, page, &self.pages[page]))
    }

    /// The first window of `length` whose slots all tally at least `wanted`. It starts at `from`,
    /// which lies in the slot `at`, or at a later edge up to `latest`.
    pub(super) fn next_with_room(
        &self,
        (mut first, mut start): (Position, Time),
        latest: Time,
        length: Time,
        wanted: Tally,
    ) -> Option<(Time, Slots)> {
        // The slots after `first`, up to this one, are known to suffice.
        let mut known = first;
        loop {
            let roomy = self.first_with_room(first, latest, wanted)?;
            if roomy != first {
                (first, start) = (roomy, self.start(roomy));
            }
            if start > latest {
                return None;
            }
            let last = self.locate_from(first, start + length - 1);
            // A slot that lacks rules out every start before it, so the last one says the most.
            match self.last_without_room(Slots { first: known.max(first), last }, wanted) {
                Some(lacking) => (first, known) = (lacking, last),
                None => return Some((start, Slots { first, last })),
            }
        }
    }

    /// It looks no further than the page in which `latest` is.
    #[inline]
    pub(super) fn first_with_room(
        &self,
        from: Position,
        latest: Time,
        wanted: Tally,
    ) -> Option<Position> {
        let Position { mut page, mut index } = from;
        loop {
            let Page { tallies, len, .. } = &*self.pages[page];
            if let Some(skipped) = first_that_suffices(&tallies[index..*len], wanted) {
                return Some(Position { page, index: index + skipped });
            }
            (page, index) = (page + 1, 0);
            self.starts.get(page).filter(|&&start| start <= latest)?;
        }
    }

    #[inline]
    fn last_without_room(&self, slots: Slots, wanted: Tally) -> Option<Position> {
        self.stretches(slots).rev().find_map(|Stretch { page, indexes }| {
            let lacking = last_that_lacks(&self.pages[page].tallies[indexes.clone()], wanted)?;
            Some(Position { page, index: indexes.start + lacking })
        })
    }

    /// Narrows `cells` to the bits that are set in every slot of the stretch, from word `offset` on.
    #[inline]
    pub(super) fn intersect(&self, stretch: &Stretch, offset: usize, cells: &mut [u64]) {
        let (page, table) = (&*self.pages[stretch.page], &self.bits[offset..]);
        if stretch.indexes.len() == page.len {
            return bits::intersect_rows(cells, table, page.summary, &[]);
        }
        bits::intersect_rows(cells, table, page.veil, &page.rows[stretch.indexes.clone()]);
    }

    /// Clears the given bits of the given words for a hold, and sets them for a release.
    pub(super) fn change_bits(&mut self, change: Change, slots: Slots, words: &[(usize, u64)]) {
        for number in slots.first.page..slots.last.page + 1 {
            let (page, bits) = (&*self.pages[number], &mut self.bits[..]);
            let (all, changed) =
                (&page.rows[..page.len], &page.rows[stretch(slots, number, page).indexes]);
            for &(word, mask) in words {
                let column = &mut bits[word..];
                if change == Change::Hold {
                    column[page.summary] &= !mask;
                    let rows = if changed.len() == all.len() { &[page.veil] } else { changed };
                    rows.iter().for_each(|&row| column[row] &= !mask);
                } else if changed.len() == all.len() {
                    all.iter()
                        .chain([&page.veil, &page.summary])
                        .for_each(|&row| column[row] |= mask);
                } else {
                    let veil = std::mem::replace(&mut column[page.veil], u64::MAX);
                    all.iter().for_each(|&row| column[row] &= veil);
                    changed.iter().for_each(|&row| column[row] |= mask);
                    column[page.summary] = all.iter().fold(u64::MAX, |sum, &row| sum & column[row]);
                }
            }
        }
    }

    pub(super) fn change_tallies(&mut self, change: Change, slots: Slots, amounts: Tally) {
        let amounts = amounts
            .map(|amount| if change == Change::Hold { amount.wrapping_neg() } else { amount });
        for number in slots.first.page..slots.last.page + 1 {
            let page = &mut *self.pages[number];
            let indexes = stretch(slots, number, page).indexes;
            for tally in &mut page.tallies[indexes] {
                *tally = std::array::from_fn(|index| tally[index].wrapping_add(amounts[index]));
            }
        }
    }

    /// Makes a slot start at each end of the window, and returns the slots between.
    pub(super) fn cut(&mut self, window: Window) -> Slots {
        let first = self.split(self.locate(window.start), window.start);
        let pages = self.pages.len();
        let after = self.split(self.locate_from(first, window.end), window.end);
        match after.index.checked_sub(1).filter(|_| pages == self.pages.len()) {
            Some(index) => Slots { first, last: Position { index, ..after } },
            None => self.slots_of(window),
        }
    }

    /// The slot that starts at `time`, which lies in `slot`.
    fn split(&mut self, mut slot: Position, time: Time) -> Position {
        if self.start(slot) == time {
            return slot;
        }
        if self.pages[slot.page].len == PAGE_SLOTS {
            self.split_page(slot.page);
            slot = self.locate_from(slot, time);
        }
        let row = self.copy_row(self.pages[slot.page].rows[slot.index]);
        let (page, index) = (&mut *self.pages[slot.page], slot.index);
        page.starts.copy_within(index..page.len, index + 1);
        page.tallies.copy_within(index..page.len, index + 1);
        page.rows.copy_within(index..page.len, index + 1);
        (page.starts[index + 1], page.rows[index + 1]) = (time, row);
        page.len += 1;
        self.slot_count += 1;
        Position { index: index + 1, ..slot }
    }

    fn split_page(&mut self, number: usize) {
        const HALF: usize = PAGE_SLOTS / 2;
        let veil = self.pages[number].veil;
        let (summary, veil) = (self.copy_row(veil), self.copy_row(veil));
        let mut upper = Box::new(Page { summary, veil, ..*self.pages[number] });
        upper.starts.copy_within(HALF.., 0);
        upper.tallies.copy_within(HALF.., 0);
        upper.rows.copy_within(HALF.., 0);
        upper.truncate(HALF);
        self.pages[number].truncate(HALF);
        self.starts.insert(number + 1, upper.starts[0]);
        self.pages.insert(number + 1, upper);
        self.summarise(number);
        self.summarise(number + 1);
    }

    fn summarise(&mut self, number: usize) {
        let (page, row) = (&*self.pages[number], |start: usize| start..start + self.row_words);
        self.bits.copy_within(row(page.veil), page.summary);
        for &slot in &page.rows[..page.len] {
            let rows = self.bits.get_disjoint_mut([row(page.summary), row(slot)]);
            let [summary, slot] = rows.expect("rows never overlap");
            bits::intersect(summary, slot);
        }
    }

    fn copy_row(&mut self, row: usize) -> usize {
        if let Some(spare) = self.spare_rows.pop() {
            self.bits.copy_within(row..row + self.row_words, spare);
            return spare;
        }
        self.bits.extend_from_within(row..row + self.row_words);
        self.bits.len() - self.row_words
    }

    /// Every slot's start and tally.
    #[cfg(test)]
    pub(super) fn tallies(&self) -> impl Iterator<Item = (Time, Tally)> + '_ {
        self.pages.iter().flat_map(|page| page.starts.into_iter().zip(page.tallies).take(page.len))
    }
}

fn stretch(Slots { first, last }: Slots, number: usize, page: &Page) -> Stretch {
    let start = if number == first.page { first.index } else { 0 };
    let end = if number == last.page { last.index + 1 } else { page.len };
    Stretch { page: number, indexes: start..end }
}

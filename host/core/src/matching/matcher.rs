//! First fit: the lowest blocks, or the best ranked, that serve each need in turn.

use std::borrow::Cow;

use super::inner::Room;
use super::vacancy::insert_locally;
use super::{Demand, InnerSource, Need, Quantity, Source, Vacancy};
use crate::cluster::saturated;
use crate::resources::bits;
use crate::resources::portion::Portion;
use crate::{Cluster, Span, UnitSet};

pub(crate) struct Matcher<'a, V> {
    pub(super) cluster: &'a Cluster,
    vacancy: &'a V,
    pub(super) picks: &'a mut Vec<Span>,
    /// Each cell's place in the order of preference; `None` prefers the lowest.
    ranks: Option<&'a [u32]>,
    pub(super) keeps_siblings_apart: bool,
    halves: bool,
    /// No range takes more than this, unless its smallest number is larger.
    pub(super) cap: u32,
}

impl<'a, V: Vacancy> Matcher<'a, V> {
    /// A matcher that leaves its choice in `picks`, in no particular order.
    pub(crate) fn new(cluster: &'a Cluster, vacancy: &'a V, picks: &'a mut Vec<Span>) -> Self {
        picks.clear();
        Self {
            cluster,
            vacancy,
            picks,
            ranks: None,
            keeps_siblings_apart: true,
            halves: true,
            cap: 0,
        }
    }

    pub(crate) fn ranked(self, ranks: &'a [u32]) -> Self {
        Self { ranks: Some(ranks), ..self }
    }

    /// Lets siblings pick the same units. What fails even so fails with fewer units free too.
    pub(crate) fn lenient(self) -> Self {
        Self { keeps_siblings_apart: false, ..self }
    }

    /// Takes all that `BESTHALF` could, to check units that were already halved.
    pub(crate) fn without_halving(self) -> Self {
        Self { halves: false, ..self }
    }

    pub(crate) fn serve(mut self, demand: &Demand) -> bool {
        self.keeps_siblings_apart &= demand.competes;
        let fits = self.serve_capped(demand, 0);
        if fits && demand.has_ranges && !self.serve_capped(demand, u32::MAX) {
            // A range took what something after it needs, so find the highest cap that leaves enough.
            let (mut enough, mut too_much) = (0, self.cluster.units().end);
            while too_much - enough > 1 {
                let cap = enough.midpoint(too_much);
                *if self.serve_capped(demand, cap) { &mut enough } else { &mut too_much } = cap;
            }
            return self.serve_capped(demand, enough);
        }
        fits
    }

    fn serve_capped(&mut self, demand: &Demand, cap: u32) -> bool {
        self.picks.clear();
        self.cap = cap;
        self.serve_all(&demand.needs, self.cluster.all_cells(), &UnitSet::default())
    }

    /// Serves every need or picks nothing. `taken` went to earlier siblings further up.
    fn serve_all(&mut self, needs: &[Need], scope: Span, taken: &UnitSet) -> bool {
        let picked_before = self.picks.len();
        for need in needs {
            let served = if self.keeps_siblings_apart && self.picks.len() > picked_before {
                let taken =
                    taken.spans().iter().chain(&self.picks[picked_before..]).copied().collect();
                self.serve_one(need, scope, &taken)
            } else {
                self.serve_one(need, scope, taken)
            };
            if !served {
                self.picks.truncate(picked_before);
                return false;
            }
        }
        true
    }

    pub(super) fn serve_one(&mut self, need: &Need, scope: Span, taken: &UnitSet) -> bool {
        self.settle(&need.quantity, |this, most| this.take(&need.source, most, scope, taken))
    }

    /// Has `take` pick as many as the quantity says. A failure may leave picks behind.
    #[inline]
    pub(super) fn settle(
        &mut self,
        quantity: &Quantity,
        mut take: impl FnMut(&mut Self, u64) -> u64,
    ) -> bool {
        let most = match quantity {
            Quantity::Exactly(count) => return take(self, *count) == *count,
            Quantity::Among(choices) => {
                choices.at_most(self.cap).unwrap_or(choices.fewest()).into()
            }
            Quantity::Every | Quantity::Half => u64::MAX,
        };
        let picked_before = self.picks.len();
        let found = take(self, most);
        let wanted = match quantity {
            Quantity::Among(choices) => choices.at_most(saturated(found)).unwrap_or(0).into(),
            Quantity::Half if self.halves => found / 2,
            _ => found,
        };
        if 0 < wanted && wanted < found {
            self.picks.truncate(picked_before);
            take(self, wanted);
        }
        wanted > 0
    }

    /// Picks up to `most` blocks or slots, and returns how many. The last pool may go beyond that.
    pub(super) fn take(&mut self, source: &Source, most: u64, scope: Span, taken: &UnitSet) -> u64 {
        let (cluster, vacancy) = (self.cluster, self.vacancy);
        match source {
            Source::Blocks { level, inside } => {
                let blocks = cluster.level(*level).blocks_within(scope);
                self.each_block(blocks, most, |this, block| this.serve_all(inside, block, taken))
            }
            Source::IdleBlocks { level, probe } => {
                let blocks = cluster.level(*level).blocks_within(scope);
                self.each_block(blocks, most, |this, block| {
                    bits::covers(vacancy.cells(*probe), block) && this.pick_whole(block, taken)
                })
            }
            Source::IdleCells { probe } if self.ranks.is_none() && taken.is_empty() => {
                let mut left = most;
                bits::runs(vacancy.cells(*probe), scope).any(|run| {
                    let cells = Span::new(run.start, run.start + run.len().min(saturated(left)));
                    self.picks.push(cluster.units_in(cells));
                    left -= u64::from(cells.len());
                    left == 0
                });
                most - left
            }
            Source::IdleCells { probe } => self.each_cell(*probe, scope, most, |this, cell, _| {
                this.pick_whole(Span::new(cell, cell + 1), taken).into()
            }),
            Source::Cells { probe, inside } => {
                self.each_cell(*probe, scope, most, |this, number, _| {
                    let (cell, held) = (cluster.cell(number), this.held(number, taken));
                    this.serve_inside(inside, Room::all_of(cell), &held).into()
                })
            }
            Source::Gathered { probe, source, .. } => {
                self.gather_inside((*probe, source), most, scope, taken)
            }
            Source::Slots { parent: None, inside } => self.fill_slots(inside, most, scope, taken),
            Source::Slots { parent: Some(parent), inside } => {
                let blocks = self.by_preference(cluster.level(*parent).blocks_within(scope));
                gather(&blocks, most, |&block, left| self.fill_slots(inside, left, block, taken))
            }
            Source::Several(sources) => {
                gather(sources, most, |source, left| self.take(source, left, scope, taken))
            }
        }
    }

    /// A large request for cores takes most cells whole, and that needs no look inside.
    fn gather_inside(
        &mut self,
        (probe, source): (usize, &InnerSource),
        most: u64,
        scope: Span,
        taken: &UnitSet,
    ) -> u64 {
        let (cluster, picked_before, mut uniform) = (self.cluster, self.picks.len(), None);
        self.each_cell(probe, scope, most, |this, number, left| {
            let (cell, held) = (cluster.cell(number), this.held(number, taken));
            let is_whole = held.is_empty()
                && u64::from(cell.units.len()) <= left
                && (uniform == Some(cell.layout) || source.is_each_unit_of(cluster, cell));
            if !is_whole {
                return this.take_inside(source, left, Room::all_of(cell), &held);
            }
            uniform = Some(cell.layout);
            match this.picks[picked_before..].last_mut() {
                Some(last) if last.end == cell.units.start => last.end = cell.units.end,
                _ => this.picks.push(cell.units),
            }
            cell.units.len().into()
        })
    }

    fn pick_whole(&mut self, cells: Span, taken: &UnitSet) -> bool {
        let units = self.cluster.units_in(cells);
        let is_free = !taken.touches(units);
        if is_free {
            self.picks.push(units);
        }
        is_free
    }

    #[inline]
    fn held(&self, cell: u32, taken: &UnitSet) -> Portion {
        let mut held = self.vacancy.held(cell);
        if !taken.is_empty() {
            let units = self.cluster.cell(cell).units;
            insert_locally(&mut held, taken.within(units), units.start);
        }
        held
    }

    /// A block ranks as its best cell.
    fn by_preference<'b>(&self, blocks: &'b [Span]) -> Cow<'b, [Span]> {
        let mut blocks = Cow::Borrowed(blocks);
        if let Some(ranks) = self.ranks {
            blocks.to_mut().sort_by_cached_key(|block| {
                ranks[block.start as usize..block.end as usize].iter().min()
            });
        }
        blocks
    }

    /// Tries blocks in order of preference until `most` have served.
    fn each_block(
        &mut self,
        blocks: &[Span],
        most: u64,
        mut serve: impl FnMut(&mut Self, Span) -> bool,
    ) -> u64 {
        let blocks = self.by_preference(blocks);
        blocks.iter().filter(|&&block| serve(self, block)).take(most as usize).count() as u64
    }

    /// Offers a probe's cells to `supply` in order of preference, each with the number of blocks
    /// still wanted, until it has supplied `most`.
    fn each_cell(
        &mut self,
        probe: usize,
        scope: Span,
        most: u64,
        mut supply: impl FnMut(&mut Self, u32, u64) -> u64,
    ) -> u64 {
        let mut cells =
            bits::runs(self.vacancy.cells(probe), scope).flat_map(|run| run.start..run.end);
        let (ranks, mut left) = (self.ranks, most);
        let offer = |cell| {
            left -= supply(self, cell, left);
            left == 0
        };
        match ranks {
            None => cells.any(offer),
            Some(ranks) => {
                let mut cells: Vec<u32> = cells.collect();
                cells.sort_by_key(|&cell| ranks[cell as usize]);
                cells.into_iter().any(offer)
            }
        };
        most - left
    }
}

/// Asks each supplier in turn for what is still wanted, and returns how many they supplied.
fn gather<S>(suppliers: &[S], most: u64, mut supply: impl FnMut(&S, u64) -> u64) -> u64 {
    let mut left = most;
    suppliers.iter().any(|supplier| {
        left -= supply(supplier, left);
        left == 0
    });
    most - left
}

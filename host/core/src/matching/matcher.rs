//! First fit: the lowest blocks, or the best ranked, that serve each need in turn.

use super::{Demand, Gauge, InnerBlocks, InnerNeed, Need, Quantity, Source};
use crate::cluster::{Cell, Piece};
use crate::portion::Portion;
use crate::{Cluster, Span, UnitSet, bits};

/// What is free for one demand.
pub(crate) trait Vacancy {
    /// The cells that one of the demand's probes finds. Exact for a probe of idle cells; any other
    /// may find too many, but none that is held whole.
    fn cells(&self, probe: usize) -> &[u64];

    /// The units that are not free in a cell that a probe found.
    fn held(&self, cell: u32) -> Portion;
}

/// A vacancy in which exactly the given units are free.
pub(crate) struct Only<'a> {
    cluster: &'a Cluster,
    units: &'a UnitSet,
    found: Vec<Vec<u64>>,
}

impl<'a> Only<'a> {
    pub(crate) fn new(cluster: &'a Cluster, demand: &Demand, units: &'a UnitSet) -> Self {
        let (mut idle, mut open) = (vec![0; cluster.words()], vec![0; cluster.words()]);
        cluster.cut(units, |piece| match piece {
            Piece::Whole(cells) => {
                [&mut idle, &mut open].into_iter().for_each(|set| bits::insert(set, cells))
            }
            Piece::Partial(cell, _) => bits::insert(&mut open, Span::new(cell, cell + 1)),
        });
        let found = demand.probes.iter().map(|probe| {
            let mut cells = probe.cells.clone();
            bits::intersect(&mut cells, if probe.gauges == [Gauge::Idle] { &idle } else { &open });
            cells
        });
        Self { cluster, units, found: found.collect() }
    }
}

impl Vacancy for Only<'_> {
    fn cells(&self, probe: usize) -> &[u64] {
        &self.found[probe]
    }

    fn held(&self, cell: u32) -> Portion {
        let (units, mut held) = (self.cluster.cell(cell).units, Portion::default());
        insert_locally(&mut held, self.units.gaps(units), units.start);
        held
    }
}

fn insert_locally(portion: &mut Portion, spans: impl Iterator<Item = Span>, first_unit: u32) {
    spans
        .for_each(|span| portion.insert(Span::new(span.start - first_unit, span.end - first_unit)));
}

pub(crate) struct Matcher<'a, V> {
    cluster: &'a Cluster,
    vacancy: &'a V,
    picks: &'a mut Vec<Span>,
    /// Each cell's place in the order of preference; `None` prefers the lowest.
    ranks: Option<&'a [u32]>,
    keeps_siblings_apart: bool,
    halves: bool,
}

impl<'a, V: Vacancy> Matcher<'a, V> {
    /// A matcher that leaves its choice in `picks`, in no particular order.
    pub(crate) fn new(cluster: &'a Cluster, vacancy: &'a V, picks: &'a mut Vec<Span>) -> Self {
        picks.clear();
        Self { cluster, vacancy, picks, ranks: None, keeps_siblings_apart: true, halves: true }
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
        self.serve_all(&demand.needs, self.cluster.all_cells(), &UnitSet::default())
    }

    /// Serves every need or picks nothing. `taken` went to earlier siblings further up.
    fn serve_all(&mut self, needs: &[Need], scope: Span, taken: &UnitSet) -> bool {
        let mark = self.picks.len();
        for need in needs {
            let served = if self.keeps_siblings_apart && self.picks.len() > mark {
                let taken = taken.spans().iter().chain(&self.picks[mark..]).copied().collect();
                self.serve_one(need, scope, &taken)
            } else {
                self.serve_one(need, scope, taken)
            };
            if !served {
                self.picks.truncate(mark);
                return false;
            }
        }
        true
    }

    fn serve_one(&mut self, need: &Need, scope: Span, taken: &UnitSet) -> bool {
        let mark = self.picks.len();
        let found = self.take(&need.source, need.quantity.most(), scope, taken);
        match need.quantity {
            Quantity::Half if self.halves => {
                self.picks.truncate(mark);
                found >= 2 && self.take(&need.source, found / 2, scope, taken) > 0
            }
            quantity => found >= quantity.fewest_taken(),
        }
    }

    /// Picks up to `most` blocks, and returns how many.
    fn take(&mut self, source: &Source, most: u32, scope: Span, taken: &UnitSet) -> u32 {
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
                    let cells = Span::new(run.start, run.start + run.len().min(left));
                    self.picks.push(cluster.units_in(cells));
                    left -= cells.len();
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
                    this.serve_inside(inside, cell, Span::new(0, cell.units.len()), &held).into()
                })
            }
            Source::Gathered { probe, blocks } => {
                self.each_cell(*probe, scope, most, |this, number, left| {
                    let (cell, held) = (cluster.cell(number), this.held(number, taken));
                    this.take_inside(blocks, left, cell, Span::new(0, cell.units.len()), &held)
                })
            }
        }
    }

    fn pick_whole(&mut self, cells: Span, taken: &UnitSet) -> bool {
        let units = self.cluster.units_in(cells);
        let is_free = !taken.touches(units);
        self.picks.extend(is_free.then_some(units));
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

    /// Tries blocks in order of preference until `most` have served; a block ranks as its best cell.
    fn each_block(
        &mut self,
        blocks: &[Span],
        most: u32,
        mut serve: impl FnMut(&mut Self, Span) -> bool,
    ) -> u32 {
        let ranked = self.ranks.map(|ranks| {
            let mut blocks = blocks.to_vec();
            blocks.sort_by_cached_key(|block| {
                ranks[block.start as usize..block.end as usize].iter().min()
            });
            blocks
        });
        let blocks = ranked.as_deref().unwrap_or(blocks).iter();
        blocks.filter(|&&block| serve(self, block)).take(most as usize).count() as u32
    }

    /// Offers a probe's cells to `supply` in order of preference, each with the number of blocks
    /// still wanted, until it has supplied `most`.
    fn each_cell(
        &mut self,
        probe: usize,
        scope: Span,
        most: u32,
        mut supply: impl FnMut(&mut Self, u32, u32) -> u32,
    ) -> u32 {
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

    /// Serves every need from `scope`, in the cell's own numbering, or picks nothing.
    fn serve_inside(
        &mut self,
        needs: &[InnerNeed],
        cell: &Cell,
        scope: Span,
        held: &Portion,
    ) -> bool {
        let mark = self.picks.len();
        for need in needs {
            let found = if self.keeps_siblings_apart && self.picks.len() > mark {
                let mut held = held.clone();
                insert_locally(&mut held, self.picks[mark..].iter().copied(), cell.units.start);
                self.take_inside(&need.blocks, need.count, cell, scope, &held)
            } else {
                self.take_inside(&need.blocks, need.count, cell, scope, held)
            };
            if found < need.count {
                self.picks.truncate(mark);
                return false;
            }
        }
        true
    }

    fn take_inside(
        &mut self,
        blocks: &InnerBlocks,
        most: u32,
        cell: &Cell,
        scope: Span,
        held: &Portion,
    ) -> u32 {
        let mut left = most;
        let runs = &self.cluster.layout(cell).runs[blocks.level.index()];
        let runs = &runs[runs.partition_point(|run| run.units.end <= scope.start)..];
        for run in runs.iter().take_while(|run| run.units.start < scope.end) {
            if run.block_size == 1 && blocks.inside.is_empty() {
                let pick = |gap: Span| self.picks.push(gap.offset(cell.units.start));
                left -= held.lowest_gaps(run.units.clip(scope), left, pick);
            } else {
                let serves = |&block: &Span| {
                    if !blocks.inside.is_empty() {
                        return self.serve_inside(&blocks.inside, cell, block, held);
                    }
                    let is_free = !held.touches(block);
                    self.picks.extend(is_free.then(|| block.offset(cell.units.start)));
                    is_free
                };
                left -= run.blocks_within(scope).filter(serves).take(left as usize).count() as u32;
            }
            if left == 0 {
                break;
            }
        }
        most - left
    }
}

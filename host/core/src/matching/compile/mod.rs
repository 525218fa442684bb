//! From a request to a [`Demand`], or to the reason that it can never be met.

mod slots;

use super::chain::Chain;
use super::check::{RequestFacts, simplify};
use super::{
    AvailabilityBitmap, Counted, Demand, DemandId, InnerBlocks, InnerNeed, InnerSource, Matcher,
    Misfit, Need, Only, Probe, Quantity, Source,
};
use crate::cluster::{LevelId, saturated};
use crate::filter::resolve_names;
use crate::resources::bits;
use crate::{Cluster, Count, Request, Term, UnitSet};
use slots::Parents;

impl Demand {
    pub(crate) fn compile(
        id: DemandId,
        request: &Request,
        cluster: &Cluster,
    ) -> Result<Self, Misfit> {
        let facts = RequestFacts::of(request.parts(), cluster)?;
        let mut parts = Vec::from_iter(request.parts().iter().map(|part| simplify(part, cluster)));
        resolve_names(&mut parts, cluster)?;
        let (mut compiler, mut everywhere) = (Compiler::new(cluster), vec![0; cluster.words()]);
        bits::insert(&mut everywhere, cluster.all_cells());
        let needs = compiler.needs(&parts, None, &everywhere, 1)?;
        let mut demand =
            Self { id, chain: Chain::of(&parts, cluster), ..compiler.finish(needs, facts) };

        let (all, mut picks) = (cluster.units().into(), Vec::new());
        let idle = Only::new(cluster, &demand, &all);
        demand.fits_idle = Matcher::new(cluster, &idle, &mut picks).serve(&demand);
        if !demand.fits_idle && !Matcher::new(cluster, &idle, &mut picks).lenient().serve(&demand) {
            return Err(Misfit::Arrangement(request.to_string()));
        }
        demand.idle_match = picks.into_iter().collect();
        if demand.idle_match.is_empty() {
            return Err(Misfit::Arrangement(request.to_string()));
        }
        demand.counts = demand.counted(cluster);
        Ok(demand)
    }

    fn counted(&self, cluster: &Cluster) -> Option<Counted> {
        let (&[(level, count)], [need]) = (self.steps()?, &self.needs[..]) else { return None };
        let may_use = |probe: usize, cells| bits::is_subset(cells, &self.probes[probe].cells);
        match need.source {
            Source::IdleCells { probe } => {
                bits::covers(&self.probes[probe].cells, cluster.all_cells())
                    .then_some(Counted::IdleCells)
            }
            Source::Gathered { probe, .. } => {
                let is_leaf = u64::from(self.fewest_units[level.index()]) == count;
                (is_leaf && !cluster.is_coarse() && may_use(probe, &cluster.level(level).cells))
                    .then_some(Counted::Units(level))
            }
            _ => None,
        }
    }
}

struct Compiler<'a> {
    cluster: &'a Cluster,
    probes: Vec<Probe>,
    idle_cells: u32,
    fewest_amounts: Vec<u64>,
}

impl<'a> Compiler<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            probes: Vec::new(),
            idle_cells: 0,
            fewest_amounts: vec![0; cluster.level_count()],
        }
    }

    fn finish(
        mut self,
        needs: Vec<Need>,
        RequestFacts { competes, has_ranges }: RequestFacts,
    ) -> Demand {
        self.pool_idle_cells();
        let Self { cluster, probes, idle_cells, fewest_amounts } = self;
        let units =
            |(&amount, level): (&u64, u8)| cluster.level(LevelId(level)).fewest_units(amount);
        let fewest_units = fewest_amounts.iter().zip(0..).map(units).collect();
        let (id, chain, idle_match, fits_idle) = (DemandId(0), None, UnitSet::default(), false);
        Demand {
            id,
            needs,
            probes,
            idle_cells,
            fewest_units,
            fewest_amounts,
            competes,
            counts: None,
            has_ranges,
            chain,
            idle_match,
            fits_idle,
        }
    }

    fn level(&self, term: &Term) -> LevelId {
        self.cluster.find_level(&term.level).expect("levels are checked first")
    }

    fn is_outer(&self, term: &Term) -> bool {
        if term.is_slot() {
            return term.inside.iter().any(|member| self.is_outer(member));
        }
        self.cluster.level(self.level(term)).is_outer()
    }

    /// The terms lie in a block of the level `within`, and any match serves them `copies` times.
    fn needs(
        &mut self,
        terms: &[Term],
        within: Option<LevelId>,
        eligible: &[u64],
        copies: u64,
    ) -> Result<Vec<Need>, Misfit> {
        let need = |term: &Term| match term.is_slot() {
            true => self.slots(term, within, eligible, copies),
            false => self.need(term, eligible, copies),
        };
        terms.iter().map(need).collect()
    }

    fn need(&mut self, term: &Term, eligible: &[u64], copies: u64) -> Result<Need, Misfit> {
        let (cluster, id) = (self.cluster, self.level(term));
        let level = cluster.level(id);
        let mut cells = eligible.to_vec();
        bits::intersect(&mut cells, &level.cells);
        self.narrow(term, &mut cells);
        let quantity = self.quantity(term, &cells, copies)?;
        let blocks = copies.saturating_mul(quantity.fewest_taken());

        let source = if !level.is_outer() {
            let source = self.inner_source(term, None)?;
            self.gathered(term, source, level.most_in_a_cell, cells, blocks)
        } else if term.is_whole() {
            if !term.inside.is_empty() {
                cells = self.cells_containing(term, &cells)?;
            }
            self.take_units(&Term::whole(&term.level, 1), blocks, &mut cells);
            self.idle_cells = self.idle_cells.saturating_add(saturated(blocks));
            let probe = self.probe(vec![AvailabilityBitmap::Idle], cells, blocks);
            if level.is_cells {
                Source::IdleCells { probe }
            } else {
                Source::IdleBlocks { level: id, probe }
            }
        } else if level.is_cells && !term.inside.iter().any(|term| self.is_outer(term)) {
            let bitmaps = self.take_units(term, blocks, &mut cells);
            Source::Cells {
                probe: self.probe(bitmaps, cells, blocks),
                inside: self.inner_needs(&term.inside, id)?,
            }
        } else {
            Source::Blocks {
                level: id,
                inside: self.needs(&term.inside, Some(id), &cells, blocks)?,
            }
        };
        Ok(Need { quantity, source })
    }

    fn narrow(&self, term: &Term, cells: &mut [u64]) {
        if let Some(filter) = &term.filter {
            bits::intersect(cells, &self.cluster.cells_passing(filter));
        }
    }

    fn gathered(
        &mut self,
        term: &Term,
        source: InnerSource,
        per_cell: u64,
        mut cells: Vec<u64>,
        blocks: u64,
    ) -> Source {
        let bitmaps = self.take_units(term, blocks, &mut cells);
        let probe = self.probe(bitmaps, cells, blocks.div_ceil(per_cell));
        Source::Gathered { probe, per_cell, source }
    }

    /// Those of `cells` whose block contains what an exclusive term has inside. That never changes,
    /// so from here on the term costs no more than one with nothing inside.
    fn cells_containing(&self, term: &Term, cells: &[u64]) -> Result<Vec<u64>, Misfit> {
        let (cluster, mut trial) = (self.cluster, Self::new(self.cluster));
        let every = Term { filter: None, count: Count::Best, is_exclusive: false, ..term.clone() };
        let needs = vec![trial.need(&every, cells, 1)?];
        let demand = trial.finish(needs, RequestFacts { competes: true, has_ranges: false });
        let (all, mut picks) = (cluster.units().into(), Vec::new());
        Matcher::new(cluster, &Only::new(cluster, &demand, &all), &mut picks).serve(&demand);

        let (picks, mut containing) = (UnitSet::from_iter(picks), vec![0; cluster.words()]);
        for &block in &cluster.level(self.level(term)).blocks {
            if picks.touches(cluster.units_in(block)) {
                bits::insert(&mut containing, block);
            }
        }
        bits::intersect(&mut containing, cells);
        Ok(containing)
    }

    fn quantity(&self, term: &Term, cells: &[u64], copies: u64) -> Result<Quantity, Misfit> {
        let quantity = match term.count {
            Count::All => Quantity::Exactly(self.blocks_in(term, cells).max(1)),
            Count::Best => Quantity::Every,
            Count::BestHalf => Quantity::Half,
            _ => stated_quantity(term),
        };
        if let Some(filter) = &term.filter {
            let (asked, have) =
                (copies.saturating_mul(quantity.fewest()), self.blocks_in(term, cells));
            if asked > have {
                return Err(Misfit::Filtered {
                    level: term.level.clone(),
                    asked,
                    have,
                    filter: filter.to_string(),
                });
            }
        }
        Ok(quantity)
    }

    /// How many blocks of the term's level lie in `cells`.
    fn blocks_in(&self, term: &Term, cells: &[u64]) -> u64 {
        let (cluster, id) = (self.cluster, self.level(term));
        let level = cluster.level(id);
        if level.is_outer() {
            let serves = |&&block: &&_| match term.is_whole() {
                true => bits::covers(cells, block),
                false => bits::reaches(cells, block, 1),
            };
            return level.blocks.iter().filter(serves).count() as u64;
        }
        let cells = bits::runs(cells, cluster.all_cells()).flat_map(|run| run.start..run.end);
        let runs = cells.flat_map(|cell| &cluster.layout(cluster.cell(cell)).runs[id.index()]);
        runs.map(|run| run.counted()).fold(0, u64::saturating_add)
    }

    /// Adds what `blocks` blocks of the term take to the demand's totals. Returns the bitmaps that
    /// a cell must pass to supply one, and narrows `cells` by the filters inside the term.
    fn take_units(
        &mut self,
        term: &Term,
        blocks: u64,
        cells: &mut [u64],
    ) -> Vec<AvailabilityBitmap> {
        let mut each = vec![0_u64; self.cluster.level_count()];
        self.add_block(term, 1, &mut each, cells);
        let mut bitmaps = Vec::new();
        for ((total, each), level) in self.fewest_amounts.iter_mut().zip(each).zip(0..) {
            *total = total.saturating_add(each.saturating_mul(blocks));
            // Powers of two keep the number of bitmaps, and so the size of a slot, small.
            bitmaps.extend(
                self.cluster
                    .level(LevelId(level))
                    .fewest_units(each)
                    .checked_ilog2()
                    .map(|log| AvailabilityBitmap::AtLeast(LevelId(level), 1 << log)),
            );
        }
        if bitmaps.is_empty() { vec![AvailabilityBitmap::Open] } else { bitmaps }
    }

    fn add_block(&self, term: &Term, copies: u64, amounts: &mut [u64], cells: &mut [u64]) {
        if term.is_whole() {
            let fewest = &self.cluster.level(self.level(term)).fewest_amounts;
            for (amount, each) in amounts.iter_mut().zip(fewest) {
                *amount = amount.saturating_add(each.saturating_mul(copies));
            }
        }
        let copies = if term.is_whole() { 0 } else { copies };
        for term in &term.inside {
            self.narrow(term, cells);
            let copies = copies.saturating_mul(stated_quantity(term).fewest());
            self.add_block(term, copies, amounts, cells);
        }
    }

    fn inner_needs(&self, terms: &[Term], within: LevelId) -> Result<Vec<InnerNeed>, Misfit> {
        terms.iter().map(|term| self.inner_need(term, Some(within))).collect()
    }

    fn inner_need(&self, term: &Term, within: Option<LevelId>) -> Result<InnerNeed, Misfit> {
        Ok(InnerNeed { quantity: stated_quantity(term), source: self.inner_source(term, within)? })
    }

    fn inner_source(&self, term: &Term, within: Option<LevelId>) -> Result<InnerSource, Misfit> {
        if term.is_slot() {
            return self.inner_slots(term, Parents::of(term, within, self.cluster).inner);
        }
        let level = self.level(term);
        let inside = self.inner_needs(&term.inside, level)?;
        Ok(InnerSource::Blocks(InnerBlocks { level, is_whole: term.is_whole(), inside }))
    }

    /// Parts that want idle cells from the same ones need enough for all of them together.
    fn pool_idle_cells(&mut self) {
        let idle = || {
            self.probes
                .iter()
                .enumerate()
                .filter(|(_, probe)| probe.bitmaps == [AvailabilityBitmap::Idle])
        };
        let pooled = idle().map(|(index, pool)| {
            let rivals = idle().filter(|(_, probe)| bits::is_subset(&probe.cells, &pool.cells));
            (index, rivals.map(|(_, probe)| probe.fewest_cells).fold(0, u32::saturating_add))
        });
        for (index, fewest) in pooled.collect::<Vec<_>>() {
            self.probes[index].fewest_cells = fewest;
        }
    }

    fn probe(
        &mut self,
        bitmaps: Vec<AvailabilityBitmap>,
        cells: Vec<u64>,
        fewest_cells: u64,
    ) -> usize {
        self.probes.push(Probe { bitmaps, cells, fewest_cells: saturated(fewest_cells) });
        self.probes.len() - 1
    }
}

fn stated_quantity(term: &Term) -> Quantity {
    match &term.count {
        Count::Exactly(count) => Quantity::Exactly(*count),
        Count::Among(choices) => Quantity::Among(choices.clone()),
        _ => unreachable!("counts inside a term are checked first"),
    }
}

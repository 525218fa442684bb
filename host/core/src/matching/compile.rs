//! From a request to a [`Demand`], or to the reason that it can never be met.

use super::chain::Chain;
use super::{
    Demand, DemandId, Gauge, InnerBlocks, InnerNeed, Matcher, Need, Only, Probe, Quantity, Source,
};
use crate::cluster::LevelId;
use crate::{Cluster, Count, Request, Term, UnitSet, bits};

/// Why a request does not fit even the idle cluster.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum Misfit {
    #[error("asks for `{level}`, which the cluster lacks; its levels are {known}")]
    UnknownLevel { level: String, known: String },
    #[error("asks for `{inner}` inside `{outer}`, where the cluster has none")]
    NotInside { inner: String, outer: String },
    #[error("asks for {asked} of `{level}`; the cluster has {have}")]
    TooMany { level: String, asked: u64, have: u32 },
    #[error("asks for {asked} of `{level}`; only {have} pass the filter {{{filter}}}")]
    Filtered { level: String, asked: u64, have: u32, filter: String },
    #[error("asks for {asked} of `{level}` in one node; no node has more than {most}")]
    TooManyInANode { level: String, asked: u32, most: u32 },
    #[error("`ALL`, `BEST` and `BESTHALF` count only a level that stands alone, not `{0}`")]
    NestedCount(String),
    #[error("asks for `{0}`, which even the idle cluster cannot supply in that arrangement")]
    Arrangement(String),
}

impl Demand {
    pub(crate) fn compile(
        id: DemandId,
        request: &Request,
        cluster: &Cluster,
    ) -> Result<Self, Misfit> {
        let mut compiler = Compiler {
            cluster,
            probes: Vec::new(),
            idle_cells: 0,
            fewest_units: vec![0; cluster.level_count()],
            competes: false,
        };
        let mut everywhere = vec![0; cluster.words()];
        bits::insert(&mut everywhere, cluster.all_cells());
        compiler.check(request.parts(), None, 1)?;
        let needs = compiler.needs(request.parts(), &everywhere, 1)?;
        compiler.pool_idle_cells();
        let Compiler { probes, idle_cells, fewest_units, competes, .. } = compiler;
        let chain = Chain::of(request.parts(), cluster);
        let (idle_match, fits_idle) = (UnitSet::default(), false);
        let mut demand = Self {
            id,
            needs,
            probes,
            idle_cells,
            fewest_units,
            competes,
            chain,
            idle_match,
            fits_idle,
        };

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
        Ok(demand)
    }
}

struct Compiler<'a> {
    cluster: &'a Cluster,
    probes: Vec<Probe>,
    idle_cells: u32,
    fewest_units: Vec<u32>,
    competes: bool,
}

impl Compiler<'_> {
    /// Refuses what is plainly wrong, and bounds every product of counts by the cluster's size.
    fn check(
        &mut self,
        terms: &[Term],
        parent: Option<LevelId>,
        copies: u64,
    ) -> Result<(), Misfit> {
        let cluster = self.cluster;
        let mut claimed = 0;
        for term in terms {
            let name = || term.level.clone();
            let id = cluster.find_level(&term.level).ok_or_else(|| Misfit::UnknownLevel {
                level: name(),
                known: cluster.level_names().collect::<Vec<_>>().join(", "),
            })?;
            let (level, parent) = (cluster.level(id), parent.map(|parent| cluster.level(parent)));
            if let Some(parent) = parent.filter(|parent| parent.below >> id.0 & 1 == 0) {
                return Err(Misfit::NotInside { inner: name(), outer: parent.name.clone() });
            }
            let count = match term.count {
                Count::Exactly(count) => count,
                _ if parent.is_none() && term.inside.is_empty() => 1,
                _ => return Err(Misfit::NestedCount(term.to_string())),
            };
            if parent.is_some_and(|parent| parent.name == crate::NODE)
                && count > level.most_in_a_cell
            {
                return Err(Misfit::TooManyInANode {
                    level: name(),
                    asked: count,
                    most: level.most_in_a_cell,
                });
            }
            let asked = copies * u64::from(count);
            if asked == 0 || asked > level.total.into() {
                return Err(Misfit::TooMany { level: name(), asked, have: level.total });
            }
            self.check(&term.inside, Some(id), asked)?;
            let reach = self.reach(term);
            self.competes |= claimed & reach != 0;
            claimed |= reach;
        }
        Ok(())
    }

    fn level(&self, term: &Term) -> LevelId {
        self.cluster.find_level(&term.level).expect("levels are checked first")
    }

    /// A bit for each level whose blocks the term may take.
    fn reach(&self, term: &Term) -> u64 {
        let level = self.level(term);
        match term.inside.as_slice() {
            [] => 1 << level.0 | self.cluster.level(level).below,
            inside => inside.iter().fold(0, |reach, term| reach | self.reach(term)),
        }
    }

    fn needs(
        &mut self,
        terms: &[Term],
        eligible: &[u64],
        copies: u32,
    ) -> Result<Vec<Need>, Misfit> {
        terms.iter().map(|term| self.need(term, eligible, copies)).collect()
    }

    fn need(&mut self, term: &Term, eligible: &[u64], copies: u32) -> Result<Need, Misfit> {
        let (cluster, id) = (self.cluster, self.level(term));
        let level = cluster.level(id);
        let mut cells = eligible.to_vec();
        bits::intersect(&mut cells, &level.cells);
        if let Some(filter) = &term.filter {
            bits::intersect(&mut cells, &cluster.cells_passing(filter));
        }
        let quantity = self.quantity(term, &cells, copies)?;
        let blocks = copies * quantity.fewest_taken();
        let is_outer = |term: &Term| cluster.level(self.level(term)).is_outer();

        let source = if !level.is_outer() {
            let gauges = self.take_units(term, blocks, &mut cells);
            let fewest_cells = blocks.div_ceil(level.most_in_a_cell);
            let blocks = InnerBlocks { level: id, inside: self.inner_needs(&term.inside) };
            Source::Gathered { probe: self.probe(gauges, cells, fewest_cells), blocks }
        } else if term.inside.is_empty() {
            self.take_units(term, blocks, &mut cells);
            self.idle_cells = self.idle_cells.saturating_add(blocks);
            let probe = self.probe(vec![Gauge::Idle], cells, blocks);
            if level.is_cells {
                Source::IdleCells { probe }
            } else {
                Source::IdleBlocks { level: id, probe }
            }
        } else if level.is_cells && !term.inside.iter().any(is_outer) {
            let gauges = self.take_units(term, blocks, &mut cells);
            Source::Cells {
                probe: self.probe(gauges, cells, blocks),
                inside: self.inner_needs(&term.inside),
            }
        } else {
            Source::Blocks { level: id, inside: self.needs(&term.inside, &cells, blocks)? }
        };
        Ok(Need { quantity, source })
    }

    fn quantity(&self, term: &Term, cells: &[u64], copies: u32) -> Result<Quantity, Misfit> {
        let quantity = match term.count {
            Count::Exactly(count) => Quantity::Exactly(count),
            Count::All => Quantity::Exactly(self.blocks_in(term, cells).max(1)),
            Count::Best => Quantity::Every,
            Count::BestHalf => Quantity::Half,
        };
        if let Some(filter) = &term.filter {
            let (asked, have) =
                (u64::from(copies * quantity.fewest()), self.blocks_in(term, cells));
            if asked > have.into() {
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
    fn blocks_in(&self, term: &Term, cells: &[u64]) -> u32 {
        let (cluster, id) = (self.cluster, self.level(term));
        let level = cluster.level(id);
        if level.is_outer() {
            let serves = |&&block: &&_| match term.inside.is_empty() {
                true => bits::covers(cells, block),
                false => bits::reaches(cells, block, 1),
            };
            return level.blocks.iter().filter(serves).count() as u32;
        }
        let cells = bits::runs(cells, cluster.all_cells()).flat_map(|run| run.start..run.end);
        let runs = cells.flat_map(|cell| &cluster.layout(cluster.cell(cell)).runs[id.index()]);
        runs.map(|run| run.units.len() / run.block_size).sum()
    }

    /// Adds what `blocks` blocks of the term take to the demand's totals. Returns the gauges that
    /// a cell must pass to supply one, and narrows `cells` by the filters inside the term.
    fn take_units(&mut self, term: &Term, blocks: u32, cells: &mut [u64]) -> Vec<Gauge> {
        let mut each = vec![0; self.cluster.level_count()];
        self.add_block(term, 1, &mut each, cells);
        let mut gauges = Vec::new();
        for ((total, each), level) in self.fewest_units.iter_mut().zip(each).zip(0..) {
            *total = total.saturating_add(each.saturating_mul(blocks));
            // Powers of two keep the number of gauges, and so the size of a slot, small.
            gauges.extend(each.checked_ilog2().map(|log| Gauge::AtLeast(LevelId(level), 1 << log)));
        }
        if gauges.is_empty() { vec![Gauge::Open] } else { gauges }
    }

    fn add_block(&self, term: &Term, copies: u32, units: &mut [u32], cells: &mut [u64]) {
        if term.inside.is_empty() {
            let fewest = &self.cluster.level(self.level(term)).fewest_units;
            units
                .iter_mut()
                .zip(fewest)
                .for_each(|(units, n)| *units = units.saturating_add(n * copies));
        }
        for term in &term.inside {
            if let Some(filter) = &term.filter {
                bits::intersect(cells, &self.cluster.cells_passing(filter));
            }
            self.add_block(term, copies * fixed_count(term), units, cells);
        }
    }

    fn inner_needs(&self, terms: &[Term]) -> Vec<InnerNeed> {
        let need = |term: &Term| InnerNeed {
            count: fixed_count(term),
            blocks: InnerBlocks { level: self.level(term), inside: self.inner_needs(&term.inside) },
        };
        terms.iter().map(need).collect()
    }

    /// Parts that want idle cells from the same ones need enough for all of them together.
    fn pool_idle_cells(&mut self) {
        let idle =
            || self.probes.iter().enumerate().filter(|(_, probe)| probe.gauges == [Gauge::Idle]);
        let pooled = idle().map(|(index, pool)| {
            let rivals = idle().filter(|(_, probe)| {
                probe.cells.iter().zip(&pool.cells).all(|(ours, pool)| ours & !pool == 0)
            });
            (index, rivals.map(|(_, probe)| probe.fewest_cells).fold(0, u32::saturating_add))
        });
        pooled
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|(index, fewest)| self.probes[index].fewest_cells = fewest);
    }

    fn probe(&mut self, gauges: Vec<Gauge>, cells: Vec<u64>, fewest_cells: u32) -> usize {
        self.probes.push(Probe { gauges, cells, fewest_cells });
        self.probes.len() - 1
    }
}

fn fixed_count(term: &Term) -> u32 {
    match term.count {
        Count::Exactly(count) => count,
        _ => unreachable!("counts inside a term are checked first"),
    }
}

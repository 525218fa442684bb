//! Finding units that meet a request.
//!
//! A [`Request`] is compiled once into a [`Demand`]. The demand says which sets of
//! cells its [`Probe`]s want to see; the slot set supplies those for a window, and the
//! [`Matcher`] then chooses units.

mod chain;
mod check;
mod compile;
pub(crate) mod demands;
mod inner;
mod matcher;
mod slots;
mod vacancy;

pub(crate) use chain::Step;
pub use check::Misfit;
pub(crate) use matcher::Matcher;
pub(crate) use vacancy::{Only, Vacancy};

use crate::cluster::{LevelId, saturated};
use crate::resources::bits;
use crate::{Choices, Cluster, NodeId, Request, Span, UnitSet};

/// A bitmap that each slot keeps, named by what a set bit says of its cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AvailabilityBitmap {
    /// No unit is held.
    Idle,
    /// The cell is not held as a whole, so its timeline says which units are.
    Open,
    /// At least this many units of a leaf level are free.
    AtLeast(LevelId, u32),
}

/// The cells that could serve one need: those in `cells` that are set in every bitmap.
#[derive(Debug)]
pub(crate) struct Probe {
    pub(crate) bitmaps: Vec<AvailabilityBitmap>,
    pub(crate) cells: Vec<u64>,
    /// With fewer such cells in the whole cluster, the request cannot be met.
    fewest_cells: u32,
}

/// How many blocks a need takes, given how many it could.
#[derive(Debug, PartialEq, Eq)]
enum Quantity {
    Exactly(u64),
    Among(Choices),
    Every,
    Half,
}

impl Quantity {
    fn fewest(&self) -> u64 {
        match self {
            Self::Exactly(count) => *count,
            Self::Among(choices) => choices.fewest().into(),
            Self::Every => 1,
            Self::Half => 2,
        }
    }

    fn fewest_taken(&self) -> u64 {
        if *self == Self::Half { 1 } else { self.fewest() }
    }
}

/// A term that is served from a span of cells.
#[derive(Debug)]
struct Need {
    quantity: Quantity,
    source: Source,
}

#[derive(Debug)]
enum Source {
    /// Blocks of an outer level, each of which supplies `inside`.
    Blocks { level: LevelId, inside: Vec<Need> },
    /// Idle blocks of an outer level.
    IdleBlocks { level: LevelId, probe: usize },
    /// Idle cells.
    IdleCells { probe: usize },
    /// Cells, each of which supplies `inside`.
    Cells { probe: usize, inside: Vec<InnerNeed> },
    /// Inner blocks or slots, from as many cells as it takes. None has more than `per_cell`.
    Gathered { probe: usize, per_cell: u64, source: InnerSource },
    /// Slots, each filled from one block of an outer level, or from the top of the cluster.
    Slots { parent: Option<LevelId>, inside: Vec<Member<Need>> },
    /// Slots from each of these in turn, where parts of the cluster are built differently.
    Several(Vec<Source>),
}

/// A term that is directly in a slot.
#[derive(Debug)]
struct Member<N> {
    need: N,
    /// What every slot takes, if that is always the same. Pools and ranges make it vary.
    share: Option<u64>,
}

#[derive(Debug)]
enum InnerSource {
    Blocks(InnerBlocks),
    /// Slots, each filled from one block of one of these levels.
    Slots {
        parents: Vec<LevelId>,
        inside: Vec<Member<InnerNeed>>,
    },
}

/// Blocks of an inner level that each supply `inside`, or are idle and contain it.
#[derive(Debug)]
struct InnerBlocks {
    level: LevelId,
    is_whole: bool,
    inside: Vec<InnerNeed>,
}

/// A term that is served from within one cell.
#[derive(Debug)]
struct InnerNeed {
    quantity: Quantity,
    source: InnerSource,
}

/// Tells demands apart for as long as a scheduler lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DemandId(pub(crate) u64);

/// What a demand takes, if any so many of them will do.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Counted {
    IdleCells,
    /// Those of this leaf level.
    Units(LevelId),
}

/// A request, compiled for one cluster.
#[derive(Debug)]
pub(crate) struct Demand {
    pub(crate) id: DemandId,
    needs: Vec<Need>,
    pub(crate) probes: Vec<Probe>,
    /// The fewest idle cells that any match takes.
    pub(crate) idle_cells: u32,
    /// The fewest units of each leaf level that any match takes.
    pub(crate) fewest_units: Vec<u32>,
    /// The same in each level's own measure.
    pub(crate) fewest_amounts: Vec<u64>,
    /// Whether two siblings can want the same unit. Since earlier choices are not revisited, such
    /// a request can fail where it would succeed with fewer units free.
    pub(crate) competes: bool,
    pub(crate) counts: Option<Counted>,
    /// Whether a count is a range. Its smallest number alone decides whether the request fits.
    has_ranges: bool,
    chain: Option<chain::Chain>,
    /// What the request takes from an idle cluster.
    pub(crate) idle_match: UnitSet,
    /// False if the siblings get in each other's way on an idle cluster. They may not on a busy one.
    pub(crate) fits_idle: bool,
}

impl Demand {
    /// Whether any so many units of one level will do.
    pub(crate) fn counts_units(&self) -> bool {
        matches!(self.counts, Some(Counted::Units(_)))
    }

    /// False only if no choice of units in these cells can meet the request. Cheap.
    ///
    /// `found` holds the cells of each probe, one set after another.
    pub(crate) fn could_fit(&self, cluster: &Cluster, found: &[u64]) -> bool {
        let has_enough = |(index, probe): (usize, &Probe)| {
            bits::count(&found[index * cluster.words()..][..cluster.words()]) >= probe.fewest_cells
        };
        let has_blocks = |need: &&Need| {
            matches!(
                need.source,
                Source::Blocks { .. } | Source::IdleBlocks { .. } | Source::Slots { .. }
            )
        };
        self.probes.iter().enumerate().all(has_enough)
            && self
                .needs
                .iter()
                .filter(has_blocks)
                .all(|need| need.could_fit(cluster, found, cluster.all_cells()))
    }

    /// The lowest of `units` that meet the request.
    pub(crate) fn served_from(&self, cluster: &Cluster, units: &UnitSet) -> Option<UnitSet> {
        let mut picks = Vec::new();
        let is_served =
            Matcher::new(cluster, &Only::new(cluster, self, units), &mut picks).serve(self);
        is_served.then(|| picks.into_iter().collect())
    }

    /// The nodes that pass the filters of each part in turn, and have its levels.
    pub(crate) fn suitable_nodes<'a>(
        &'a self,
        cluster: &'a Cluster,
    ) -> impl Iterator<Item = NodeId> {
        let runs =
            self.probes.iter().flat_map(|probe| bits::runs(&probe.cells, cluster.all_cells()));
        runs.flat_map(|run| run.start..run.end).filter_map(|cell| cluster.cell(cell).node)
    }

    /// What demands that differ only in their filters have in common, if they are plain.
    pub(crate) fn steps(&self) -> Option<&[Step]> {
        self.chain.as_ref().map(chain::Chain::steps)
    }

    /// Whether `other` fits wherever this demand does. May say no when unsure.
    pub(crate) fn implies(&self, other: &Self, cluster: &Cluster) -> bool {
        matches!((&self.chain, &other.chain), (Some(ours), Some(theirs)) if ours.implies(theirs, cluster))
    }
}

impl Cluster {
    /// Whether the request fits the idle cluster without its down units.
    pub fn serves_while_up(&self, request: &Request) -> bool {
        let up = UnitSet::from(self.units()).difference(self.down());
        Demand::compile(DemandId(0), request, self)
            .is_ok_and(|demand| demand.served_from(self, &up).is_some())
    }
}

impl Need {
    /// The probe whose cells serve the need, and how few of them can, if it is that simple.
    fn fewest_cells(&self) -> Option<(usize, u32)> {
        let fewest = self.quantity.fewest();
        match self.source {
            Source::IdleCells { probe } | Source::Cells { probe, .. } => {
                Some((probe, saturated(fewest)))
            }
            Source::Gathered { probe, per_cell, .. } => {
                Some((probe, saturated(fewest.div_ceil(per_cell))))
            }
            _ => None,
        }
    }

    fn could_fit(&self, cluster: &Cluster, found: &[u64], scope: Span) -> bool {
        let cells = |probe: usize| &found[probe * cluster.words()..][..cluster.words()];
        let blocks = |level: LevelId| cluster.level(level).blocks_within(scope).iter();
        let fewest = saturated(self.quantity.fewest());
        match &self.source {
            Source::Blocks { level, inside }
                if let [only] = &inside[..]
                    && let Some((probe, each)) = only.fewest_cells() =>
            {
                bits::enough_reach(cells(probe), blocks(*level).as_slice(), each, fewest)
            }
            Source::Blocks { level, inside } => blocks(*level)
                .filter(|&&block| inside.iter().all(|need| need.could_fit(cluster, found, block)))
                .nth(fewest as usize - 1)
                .is_some(),
            Source::IdleBlocks { level, probe } => blocks(*level)
                .filter(|&&block| bits::covers(cells(*probe), block))
                .nth(fewest as usize - 1)
                .is_some(),
            Source::IdleCells { .. } | Source::Cells { .. } | Source::Gathered { .. } => self
                .fewest_cells()
                .is_some_and(|(probe, fewest)| bits::reaches(cells(probe), scope, fewest)),
            Source::Slots { parent, inside } => {
                let fills = |&block: &Span| {
                    inside.iter().all(|member| member.need.could_fit(cluster, found, block))
                };
                parent.map_or_else(|| fills(&scope), |parent| blocks(parent).any(fills))
            }
            Source::Several(_) => true,
        }
    }
}

//! The containment tree, flattened for matching.
//!
//! Units are numbered depth first, so every block is one span of units. The tree is cut into
//! *cells*: each node is one, and so is each largest subtree that has no node in it. Levels at or
//! above the cut are *outer*, and their blocks are spans of cells. Levels below it are *inner*,
//! and their blocks are described once for all cells of one layout.

mod build;
mod layout;
mod nodes;
mod reach;
mod scale;
mod shape;

use std::collections::BTreeMap;
use std::sync::OnceLock;

pub use build::{ClusterError, UNITS_MAX};
use layout::{Layout, Leaves};
pub use reach::Reach;
pub use scale::Scale;
pub use shape::{Group, NodeFacts, Shape};

use crate::filter::Columns;
use crate::resources::bits;
use crate::resources::portion::Portion;
use crate::{Properties, Span, UnitSet};

/// The level that jobs run on.
pub const NODE: &str = "node";

/// A node's position among all nodes of its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LevelId(pub(crate) u8);

impl LevelId {
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Level {
    pub(crate) name: String,
    /// Each block's cells, lowest first. Empty for an inner level.
    pub(crate) blocks: Vec<Span>,
    /// Whether the level is outer and each of its blocks is one cell.
    pub(crate) is_cells: bool,
    /// The cells that are in, or have in them, a block of this level.
    pub(crate) cells: Vec<u64>,
    pub(crate) total: u64,
    pub(crate) most_in_a_cell: u64,
    /// The most that one of its units is worth, if any are coarse.
    coarsest: Option<u64>,
    /// A bit for each level that occurs somewhere below this one.
    pub(crate) below: u64,
    /// Whether a block can count for more than one, as a pool or a coarse unit does.
    pub(crate) has_pools: bool,
    /// A bit for each level that has blocks of this one directly in it, within a cell.
    pub(crate) inner_parents: u64,
    /// The cells of the other blocks, with the level that they are directly in, if any.
    pub(crate) outer_parents: Vec<(Option<LevelId>, Span)>,
    /// For each leaf level, the least of it in any one block.
    pub(crate) fewest_amounts: Vec<u64>,
}

impl Level {
    pub(crate) fn is_outer(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub(crate) fn is_coarse(&self) -> bool {
        self.coarsest.is_some()
    }

    /// No fewer of its units are worth this amount.
    pub(crate) fn fewest_units(&self, amount: u64) -> u32 {
        saturated(self.coarsest.map_or(amount, |worth| amount.div_ceil(worth)))
    }

    pub(crate) fn blocks_within(&self, cells: Span) -> &[Span] {
        let from = self.blocks.partition_point(|block| block.start < cells.start);
        let to = self.blocks.partition_point(|block| block.end <= cells.end);
        &self.blocks[from..to.max(from)]
    }
}

/// An amount where there are only 32 bits for it.
pub(crate) fn saturated(amount: u64) -> u32 {
    amount.try_into().unwrap_or(u32::MAX)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell {
    pub(crate) units: Span,
    /// Equal cells have the same.
    pub(crate) layout: u32,
    group: u32,
    pub(crate) node: Option<NodeId>,
}

#[derive(Debug, Default)]
struct Node {
    name: String,
    cell: u32,
    rank: u32,
    ids: BTreeMap<String, Vec<u32>>,
}

/// A piece of a set of units, as the slot set stores it.
pub(crate) enum Piece {
    /// These cells, entirely.
    Whole(Span),
    /// Some, but not all, of one cell.
    Partial(u32, Portion),
}

/// A cluster's hardware. It does not change; what is drained or busy is kept elsewhere.
#[derive(Debug, Default)]
pub struct Cluster {
    levels: Vec<Level>,
    layouts: Vec<Layout>,
    cells: Vec<Cell>,
    nodes: Vec<Node>,
    by_name: BTreeMap<String, NodeId>,
    /// Whether any of its units are coarse.
    is_coarse: bool,
    down: UnitSet,
    /// Neighbouring cells that have the same properties.
    groups: Vec<(Properties, Span)>,
    /// What the groups have between them, once a filter asks.
    columns: OnceLock<Columns>,
    /// The cell of every `1 << signpost_shift`-th unit, to start the search for a unit's cell.
    signposts: Vec<u32>,
    signpost_shift: u32,
}

impl Cluster {
    /// Every unit.
    pub fn units(&self) -> Span {
        Span::new(0, self.cells.last().map_or(0, |cell| cell.units.end))
    }

    /// The units that the cluster's description says are out of service.
    pub fn down(&self) -> &UnitSet {
        &self.down
    }

    /// The names of the levels, in the order they first occur.
    pub fn level_names(&self) -> impl Iterator<Item = &str> {
        self.levels.iter().map(|level| level.name.as_str())
    }

    /// How much there is of a level; 0 if there is no such level.
    pub fn total(&self, level: &str) -> u64 {
        self.find_level(level).map_or(0, |level| self.level(level).total)
    }

    /// The [total](Self::total) up to [`u32::MAX`].
    pub fn capacity(&self, level: &str) -> u32 {
        saturated(self.total(level))
    }

    /// The units of each block of a level, lowest first.
    pub fn blocks(&self, level: &str) -> Box<dyn Iterator<Item = Span> + '_> {
        let Some(id) = self.find_level(level) else { return Box::new(std::iter::empty()) };
        if self.level(id).is_outer() {
            return Box::new(self.level(id).blocks.iter().map(|&cells| self.units_in(cells)));
        }
        Box::new(self.cells.iter().flat_map(move |cell| {
            let runs = self.layout(cell).runs[id.index()].iter();
            runs.flat_map(|run| run.blocks_within(run.units).map(|b| b.offset(cell.units.start)))
        }))
    }

    /// Every node, lowest first.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        (0..self.nodes.len() as u32).map(NodeId)
    }

    /// The node with this name.
    pub fn find_node(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// A node's name.
    pub fn node_name(&self, node: NodeId) -> &str {
        &self.nodes[node.0 as usize].name
    }

    /// All units of a node.
    pub fn node_units(&self, node: NodeId) -> Span {
        self.cell(self.node_cell(node)).units
    }

    /// A node's properties.
    pub fn node_properties(&self, node: NodeId) -> &Properties {
        &self.groups[self.cell(self.node_cell(node)).group as usize].0
    }

    /// The nodes that `units` reach into, lowest first.
    pub fn nodes_of(&self, units: &UnitSet) -> Vec<NodeId> {
        let cells =
            units.spans().iter().flat_map(|s| self.cell_at(s.start)..=self.cell_at(s.end - 1));
        let mut nodes: Vec<NodeId> = cells.filter_map(|cell| self.cell(cell).node).collect();
        nodes.dedup();
        nodes
    }

    /// How much of each leaf level `units` stand for. Levels with none are left out.
    pub fn amounts(&self, units: &UnitSet) -> BTreeMap<&str, u64> {
        self.by_level(units).collect()
    }

    /// The [amounts](Self::amounts) up to [`u32::MAX`], which is enough for what is counted one by one.
    pub fn counts(&self, units: &UnitSet) -> BTreeMap<&str, u32> {
        self.by_level(units).map(|(level, amount)| (level, saturated(amount))).collect()
    }

    /// The sum of the [amounts](Self::amounts).
    pub fn amount(&self, units: &UnitSet) -> u64 {
        if !self.is_coarse {
            return units.len().into();
        }
        self.by_level(units).fold(0, |sum, (_, amount)| amount.saturating_add(sum))
    }

    fn by_level<'a>(&'a self, units: &UnitSet) -> impl Iterator<Item = (&'a str, u64)> + use<'a> {
        let mut amounts = vec![0_u64; self.levels.len()];
        self.cut(units, |piece| {
            for (index, amount) in amounts.iter_mut().enumerate() {
                *amount = amount.saturating_add(self.amount_in(&piece, LevelId(index as u8)));
            }
        });
        self.level_names().zip(amounts).filter(|&(_, amount)| amount > 0)
    }

    /// For each node, how much of a leaf level its part of `units` stands for, up to [`u32::MAX`].
    pub fn node_counts(&self, level: &str, units: &UnitSet) -> Vec<u32> {
        let Some(level) = self.find_level(level) else { return vec![0; self.nodes.len()] };
        let count = |node| {
            let (own, mut amount) = (units.within(self.node_units(node)).collect(), 0);
            self.cut(&own, |piece| amount += self.amount_in(&piece, level));
            saturated(amount)
        };
        self.nodes().map(count).collect()
    }

    /// A function that says how much of a leaf level comes before a unit.
    pub fn ruler(&self, level: &str) -> impl Fn(u32) -> u64 + use<'_> {
        let (level, mut before) = (self.find_level(level), vec![0_u64]);
        for cell in 0..self.all_cells().end {
            let whole = Piece::Whole(Span::new(cell, cell + 1));
            let amount = level.map_or(0, |level| self.amount_in(&whole, level));
            before.push(before[cell as usize].saturating_add(amount));
        }
        move |unit| {
            let Some(level) = level.filter(|_| unit < self.units().end) else {
                return before[self.cells.len()];
            };
            let cell = self.cell_at(unit);
            let within = UnitSet::from(Span::new(0, unit - self.cell(cell).units.start));
            let within = Piece::Partial(cell, Portion::from(&within));
            before[cell as usize].saturating_add(self.amount_in(&within, level))
        }
    }

    pub(crate) fn is_coarse(&self) -> bool {
        self.is_coarse
    }

    fn amount_in(&self, piece: &Piece, level: LevelId) -> u64 {
        if !self.level(level).is_coarse() {
            return self.count_in(piece, level).into();
        }
        let runs = |cell: u32| {
            let layout = self.layout(self.cell(cell));
            let is_leaf = layout.leaves[level.index()].count > 0;
            layout.runs[level.index()].iter().filter(move |_| is_leaf)
        };
        match piece {
            Piece::Whole(cells) => {
                let runs = (cells.start..cells.end).flat_map(runs);
                runs.map(|run| run.counted()).fold(0, u64::saturating_add)
            }
            Piece::Partial(cell, portion) => {
                let amounts = runs(*cell).map(|run| run.amount_of(portion.count_in(run.units)));
                amounts.fold(0, u64::saturating_add)
            }
        }
    }

    /// In units, whatever those are worth.
    pub(crate) fn count_in(&self, piece: &Piece, level: LevelId) -> u32 {
        match piece {
            Piece::Whole(cells) if let [only] = &self.layouts[..] => {
                cells.len() * only.leaves[level.index()].count
            }
            Piece::Whole(cells) => {
                (cells.start..cells.end).map(|c| self.leaves(c, level).count).sum()
            }
            Piece::Partial(cell, portion) => portion.shared(&self.leaves(*cell, level).units),
        }
    }

    pub(crate) fn find_level(&self, name: &str) -> Option<LevelId> {
        self.level_names().position(|level| level == name).map(|index| LevelId(index as u8))
    }

    pub(crate) fn level(&self, level: LevelId) -> &Level {
        &self.levels[level.index()]
    }

    pub(crate) fn level_count(&self) -> usize {
        self.levels.len()
    }

    pub(crate) fn all_cells(&self) -> Span {
        Span::new(0, self.cells.len() as u32)
    }

    pub(crate) fn words(&self) -> usize {
        bits::words_for(self.cells.len())
    }

    pub(crate) fn node_cell(&self, node: NodeId) -> u32 {
        self.nodes[node.0 as usize].cell
    }

    pub(crate) fn cell(&self, cell: u32) -> &Cell {
        &self.cells[cell as usize]
    }

    pub(crate) fn layout(&self, cell: &Cell) -> &Layout {
        &self.layouts[cell.layout as usize]
    }

    pub(crate) fn leaves(&self, cell: u32, level: LevelId) -> &Leaves {
        &self.layout(self.cell(cell)).leaves[level.index()]
    }

    pub(crate) fn units_in(&self, cells: Span) -> Span {
        Span::new(self.cell(cells.start).units.start, self.cell(cells.end - 1).units.end)
    }

    #[expect(clippy::inline_always, reason = "the call costs more than the usual lookup")]
    #[inline(always)]
    fn cell_at(&self, unit: u32) -> u32 {
        let post = (unit >> self.signpost_shift) as usize;
        let from = self.signposts[post];
        if unit < self.cell(from).units.end { from } else { self.cell_after(post, unit) }
    }

    #[inline(never)]
    fn cell_after(&self, post: usize, unit: u32) -> u32 {
        let from = self.signposts[post];
        let between = &self.cells[from as usize..self.signposts[post + 1] as usize];
        from + between.partition_point(|cell| cell.units.end <= unit) as u32
    }

    /// Cuts `units` along the cells' edges, lowest first.
    pub(crate) fn cut(&self, units: &UnitSet, mut visit: impl FnMut(Piece)) {
        let mut open: Option<(u32, Portion)> = None;
        for &span in units.spans() {
            let (first, last) = (self.cell_at(span.start), self.cell_at(span.end - 1));
            let whole = Span::new(
                first + u32::from(self.cell(first).units.start < span.start),
                last + u32::from(self.cell(last).units.end == span.end),
            );
            if open.is_none() && whole == Span::new(first, last + 1) {
                visit(Piece::Whole(whole));
                continue;
            }
            if let Some((cell, portion)) = open.take_if(|(cell, _)| *cell < first) {
                visit(Piece::Partial(cell, portion));
            }
            let extend = |open: &mut Option<(u32, Portion)>, cell: u32| {
                let units = self.cell(cell).units;
                let piece = span.clip(units);
                let (_, portion) = open.get_or_insert_with(|| (cell, Portion::default()));
                portion.insert(Span::new(piece.start - units.start, piece.end - units.start));
            };
            if first < whole.start || (first == last && whole.is_empty()) {
                extend(&mut open, first);
            }
            if let Some((cell, portion)) = open.take_if(|_| first < last) {
                visit(Piece::Partial(cell, portion));
            }
            if !whole.is_empty() {
                visit(Piece::Whole(whole));
            }
            if first < last && whole.end == last {
                extend(&mut open, last);
            }
        }
        if let Some((cell, portion)) = open {
            visit(Piece::Partial(cell, portion));
        }
    }
}

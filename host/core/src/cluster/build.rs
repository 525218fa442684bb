//! From the shapes that people write to a [`Cluster`].

use foldhash::HashMap;

use super::{Cell, Cluster, Group, Level, LevelId, NODE, Node, NodeId, Scale, Shape};
use crate::resources::bits;
use crate::{SLOT, Span};

const LEVELS_MAX: usize = 64;
/// The most units in a cluster. The sum of two counts of them fits in 32 bits.
pub const UNITS_MAX: u64 = i32::MAX as u64;
const CELLS_MAX: u64 = 250_000;
/// Blocks that have others inside. Leaves are only ever counted, so they are far cheaper.
const BRANCHES_MAX: u64 = 8_000_000;

/// Why groups do not make a cluster.
#[derive(Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum ClusterError {
    #[error("the cluster has no units; give it a group such as shape = \"node=4/core=8\"")]
    Empty,
    #[error("the cluster has more than {limit} {what}; describe it in coarser units")]
    TooLarge { what: &'static str, limit: u64 },
    #[error("level `{0}` occurs inside itself; give the inner one another name")]
    InsideItself(String),
    #[error("levels `{0}` and `{1}` each occur inside the other; keep one order in every group")]
    Tangled(String, String),
    #[error("level `{0}` occurs both above nodes and inside them; give one of them another name")]
    AboveAndBelow(String),
    #[error("group {group} has {nodes} nodes but {names} names; name every node, or none")]
    NameCount { group: usize, nodes: usize, names: usize },
    #[error("two nodes are named `{0}`; rename one")]
    SameName(String),
    #[error("two nodes have rank {0}; give one another")]
    SameRank(u32),
    #[error(
        "group {group} has {nodes} nodes but describes {described}; describe every node, or none"
    )]
    FactCount { group: usize, nodes: usize, described: usize },
    #[error("node `{node}` has {blocks} of `{level}` but {ids} ids for them; give one for each")]
    IdCount { node: String, level: String, blocks: usize, ids: usize },
    #[error("group {group} has {units} units, so unit {unit} of it cannot be down")]
    DownOutside { group: usize, units: u32, unit: u32 },
    #[error("`{0}` cannot be a pool; only what has nothing inside and is no node has a size")]
    NotAPool(String),
    #[error(
        "`{0}` cannot be coarse; write the like of `{0}=4096~64`, with no more units than the amount, inside a node and with nothing inside it"
    )]
    NotCoarse(String),
    #[error("a level with others inside cannot be named `slot`, which groups a request; rename it")]
    Slot,
}

impl Cluster {
    /// Numbers the units of `groups` depth first, group after group.
    pub fn new(groups: &[Group]) -> Result<Self, ClusterError> {
        let shapes = || groups.iter().flat_map(|group| &group.shapes);
        let limits = [
            ("units", Shape::units as fn(&Shape) -> u64, UNITS_MAX),
            ("nodes", Shape::cells, CELLS_MAX),
            ("blocks above its units", Shape::branches, BRANCHES_MAX),
        ];
        for (what, measure, limit) in limits {
            if shapes().map(measure).fold(0, u64::saturating_add) > limit {
                return Err(ClusterError::TooLarge { what, limit });
            }
        }
        let mut builder = Builder::default();
        for shape in shapes() {
            builder.name_levels(shape, false)?;
        }
        for shape in shapes() {
            builder.record_levels(shape, 1);
        }
        builder.check_nesting()?;
        for (group, number) in groups.iter().zip(1..) {
            builder.add(group, number)?;
        }
        builder.finish()
    }
}

#[derive(Default)]
struct Builder<'a> {
    cluster: Cluster,
    /// A bit for each level with a block strictly above cells, and with leaves outside any node.
    above_cells: u64,
    loose_leaves: u64,
    /// The layout of each kind of cell: its level, its units and what is inside it.
    layouts: HashMap<(&'a str, u32, u32, &'a [Shape]), u32>,
    /// The rank of each node, if it was given.
    ranks: Vec<Option<u32>>,
}

impl<'a> Builder<'a> {
    fn name_levels(&mut self, shape: &Shape, is_in_node: bool) -> Result<(), ClusterError> {
        if shape.size != 1 && (shape.size == 0 || shape.level == NODE || !shape.inside.is_empty()) {
            return Err(ClusterError::NotAPool(shape.level.clone()));
        }
        let may_be_coarse = is_in_node && shape.inside.is_empty() && !shape.is_pools();
        if shape.amount.is_some_and(|amount| !may_be_coarse || amount < shape.count.into()) {
            return Err(ClusterError::NotCoarse(shape.level.clone()));
        }
        if shape.level == SLOT && !shape.inside.is_empty() {
            return Err(ClusterError::Slot);
        }
        if self.cluster.find_level(&shape.level).is_none() {
            if self.cluster.levels.len() == LEVELS_MAX {
                return Err(ClusterError::TooLarge { what: "levels", limit: LEVELS_MAX as u64 });
            }
            self.cluster.levels.push(Level { name: shape.level.clone(), ..Level::default() });
        }
        let is_in_node = is_in_node || shape.level == NODE;
        shape.inside.iter().try_for_each(|shape| self.name_levels(shape, is_in_node))
    }

    fn level_of(&self, shape: &Shape) -> LevelId {
        self.cluster.find_level(&shape.level).expect("levels are named first")
    }

    /// Records what `copies` of the shape say about their level; returns one block's amounts by
    /// leaf level.
    fn record_levels(&mut self, shape: &Shape, copies: u32) -> Vec<u64> {
        let id = self.level_of(shape);
        let mut amounts = vec![0_u64; self.cluster.levels.len()];
        amounts[id.index()] = shape.inside.is_empty().into();
        let mut below = 0;
        for child in &shape.inside {
            let each = self.record_levels(child, copies * shape.count);
            for (amount, each) in amounts.iter_mut().zip(each) {
                *amount = amount.saturating_add(each.saturating_mul(child.counted()));
            }
            let child = self.level_of(child);
            below |= 1 << child.0 | self.cluster.level(child).below;
        }
        let level = &mut self.cluster.levels[id.index()];
        level.below |= below;
        level.total = level.total.saturating_add(shape.counted().saturating_mul(copies.into()));
        level.has_pools |= shape.is_pools() || shape.amount.is_some();
        level.coarsest = level.coarsest.max(shape.scale().map(Scale::most_worth));
        level.fewest_amounts.resize(amounts.len(), u64::MAX);
        for (fewest, &amount) in level.fewest_amounts.iter_mut().zip(&amounts) {
            *fewest = amount.min(*fewest);
        }
        amounts
    }

    /// With one order among levels, "inside" can be decided from spans of units alone.
    fn check_nesting(&self) -> Result<(), ClusterError> {
        let levels = &self.cluster.levels;
        for (index, level) in levels.iter().enumerate() {
            let encloses =
                |&other: &usize| level.below >> other & levels[other].below >> index & 1 == 1;
            if let Some(other) = (index + 1..levels.len()).find(encloses) {
                return Err(ClusterError::Tangled(level.name.clone(), levels[other].name.clone()));
            }
            if encloses(&index) {
                return Err(ClusterError::InsideItself(level.name.clone()));
            }
        }
        Ok(())
    }

    fn add(&mut self, group: &'a Group, number: usize) -> Result<(), ClusterError> {
        let (first_cell, first_node) = (self.cluster.all_cells().end, self.cluster.nodes.len());
        let first_unit = self.cluster.units().end;
        for shape in &group.shapes {
            self.grow(shape, None);
        }

        let facts = &group.node_facts;
        self.ranks.extend(facts.iter().map(|facts| facts.rank));
        self.ranks.resize(self.cluster.nodes.len(), None);
        self.cluster.describe(group, number, first_cell, first_node)?;

        let units = self.cluster.units().end - first_unit;
        if group.down.end() > units {
            return Err(ClusterError::DownOutside {
                group: number,
                units,
                unit: group.down.end() - 1,
            });
        }
        let down = group.down.spans().iter().map(|span| span.offset(first_unit));
        self.cluster.down = self.cluster.down.spans().iter().copied().chain(down).collect();
        Ok(())
    }

    fn grow(&mut self, shape: &'a Shape, parent: Option<LevelId>) {
        let (level, first) = (self.level_of(shape), self.cluster.all_cells().end);
        if shape.is_loose_leaves() {
            self.loose_leaves |= 1 << level.0;
            let layout = self.layout_of(shape, shape.count);
            self.add_cell(shape, shape.count, layout);
        } else {
            let layout = (!shape.has_node_inside()).then(|| self.layout_of(shape, 1));
            self.above_cells |= u64::from(layout.is_none()) << level.0;
            for _ in 0..shape.count {
                let first = self.cluster.all_cells().end;
                match layout {
                    Some(layout) => self.add_cell(shape, 1, layout),
                    None => {
                        for shape in &shape.inside {
                            self.grow(shape, Some(level));
                        }
                    }
                }
                let cells = Span::new(first, self.cluster.all_cells().end);
                self.cluster.levels[level.index()].blocks.push(cells);
            }
        }
        let cells = Span::new(first, self.cluster.all_cells().end);
        self.cluster.levels[level.index()].outer_parents.push((parent, cells));
    }

    /// Adds one cell made of `blocks` blocks of the shape.
    fn add_cell(&mut self, shape: &Shape, blocks: u32, layout: u32) {
        let cluster = &mut self.cluster;
        let (cell, first_unit) = (cluster.all_cells().end, cluster.units().end);
        let node = (shape.level == NODE).then_some(NodeId(cluster.nodes.len() as u32));
        cluster.nodes.extend(node.map(|node| Node {
            name: format!("{NODE}{}", node.0),
            cell,
            ..Node::default()
        }));
        let units = Span::new(first_unit, first_unit + blocks * shape.block_size() as u32);
        cluster.cells.push(Cell { units, layout, group: 0, node });
    }

    fn layout_of(&mut self, shape: &'a Shape, blocks: u32) -> u32 {
        let kind = (&*shape.level, blocks, shape.size, &*shape.inside);
        *self.layouts.entry(kind).or_insert_with(|| self.cluster.lay_out(shape, blocks))
    }

    fn finish(self) -> Result<Cluster, ClusterError> {
        let mut cluster = self.cluster;
        if cluster.units().is_empty() {
            return Err(ClusterError::Empty);
        }
        cluster.identify_nodes(&self.ranks)?;
        cluster.is_coarse = cluster.levels.iter().any(Level::is_coarse);
        let words = cluster.words();
        for (index, level) in cluster.levels.iter_mut().enumerate() {
            if self.loose_leaves >> index & 1 == 1 || level.inner_parents != 0 {
                if self.above_cells >> index & 1 == 1 {
                    return Err(ClusterError::AboveAndBelow(level.name.clone()));
                }
                level.blocks.clear();
            }
            level.is_cells = level.is_outer() && level.blocks.iter().all(|block| block.len() == 1);
            level.cells = vec![0; words];
            for &block in &level.blocks {
                bits::insert(&mut level.cells, block);
            }
            for (cell, number) in cluster.cells.iter().zip(0..) {
                if !cluster.layouts[cell.layout as usize].runs[index].is_empty() {
                    bits::insert(&mut level.cells, Span::new(number, number + 1));
                }
            }
        }
        let (units, last_cell) = (cluster.units().end, cluster.cells.len() - 1);
        cluster.signpost_shift = (units / cluster.all_cells().end).ilog2();
        let mut cell = 0;
        for post in 0..=(units >> cluster.signpost_shift) + 1 {
            let unit = u64::from(post) << cluster.signpost_shift;
            while cell < last_cell && u64::from(cluster.cells[cell].units.end) <= unit {
                cell += 1;
            }
            cluster.signposts.push(cell as u32);
        }
        Ok(cluster)
    }
}

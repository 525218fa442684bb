//! From the shapes that people write to a [`Cluster`].

use std::collections::BTreeSet;

use super::{Cell, Cluster, Layout, Leaves, Level, LevelId, NODE, Node, NodeId, Run};
use crate::portion::Portion;
use crate::{Properties, Span, UnitSet, bits};

const LEVELS_MAX: usize = 64;
const UNITS_MAX: u64 = 1_000_000_000;
const CELLS_MAX: u64 = 250_000;
/// Blocks that have others inside. Leaves are only ever counted, so they are far cheaper.
const BRANCHES_MAX: u64 = 8_000_000;

/// `count` identical blocks of a level: `level=count/(inside)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// The level's name.
    pub level: String,
    /// How many blocks, which is at least one.
    pub count: u32,
    /// What each block contains. With nothing inside, each block is a unit.
    pub inside: Vec<Shape>,
}

/// Hardware that shares its properties.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// The blocks at the top of the group.
    pub shapes: Vec<Shape>,
    /// What holds for all of its units.
    pub properties: Properties,
    /// One name for each node, or none for `node0`, `node1`...
    pub node_names: Vec<String>,
}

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
}

impl Shape {
    fn has_node_inside(&self) -> bool {
        self.inside.iter().any(|shape| shape.level == NODE || shape.has_node_inside())
    }

    fn block_size(&self) -> u64 {
        sum(&self.inside, Self::units).max(1)
    }

    fn units(&self) -> u64 {
        self.block_size().saturating_mul(self.count.into())
    }

    fn branches(&self) -> u64 {
        let each = sum(&self.inside, Self::branches).saturating_add(1);
        if self.inside.is_empty() { 0 } else { each.saturating_mul(self.count.into()) }
    }

    /// Leaves outside any node, such as licences, share one cell.
    fn is_loose_leaves(&self) -> bool {
        self.inside.is_empty() && self.level != NODE
    }

    fn cells(&self) -> u64 {
        match self {
            _ if self.has_node_inside() => {
                sum(&self.inside, Self::cells).saturating_mul(self.count.into())
            }
            _ if self.is_loose_leaves() => 1,
            _ => self.count.into(),
        }
    }
}

fn sum(shapes: &[Shape], measure: fn(&Shape) -> u64) -> u64 {
    shapes.iter().map(measure).fold(0, u64::saturating_add)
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
        shapes().try_for_each(|shape| builder.name_levels(shape))?;
        shapes().for_each(|shape| drop(builder.survey(shape, 1)));
        builder.check_nesting()?;
        for group in groups {
            builder.add(group)?;
        }
        builder.finish()
    }
}

#[derive(Default)]
struct Builder {
    cluster: Cluster,
    /// A bit for each level with a block strictly above cells, and strictly inside one.
    above_cells: u64,
    inside_cells: u64,
    /// The layout made for each shape of the current group, by the shape's address.
    layouts: Vec<(*const Shape, u32)>,
}

impl Builder {
    fn name_levels(&mut self, shape: &Shape) -> Result<(), ClusterError> {
        if self.cluster.find_level(&shape.level).is_none() {
            if self.cluster.levels.len() == LEVELS_MAX {
                return Err(ClusterError::TooLarge { what: "levels", limit: LEVELS_MAX as u64 });
            }
            self.cluster.levels.push(Level { name: shape.level.clone(), ..Level::default() });
        }
        shape.inside.iter().try_for_each(|shape| self.name_levels(shape))
    }

    fn level_of(&self, shape: &Shape) -> LevelId {
        self.cluster.find_level(&shape.level).expect("levels are named first")
    }

    /// Records what `copies` of the shape say about their level; returns one block's units by
    /// leaf level.
    fn survey(&mut self, shape: &Shape, copies: u32) -> Vec<u32> {
        let id = self.level_of(shape);
        let mut units = vec![0; self.cluster.levels.len()];
        units[id.index()] = shape.inside.is_empty().into();
        let mut below = 0;
        for child in &shape.inside {
            let each = self.survey(child, copies * shape.count);
            units.iter_mut().zip(each).for_each(|(units, each)| *units += each * child.count);
            let child = self.level_of(child);
            below |= 1 << child.0 | self.cluster.level(child).below;
        }
        let level = &mut self.cluster.levels[id.index()];
        level.below |= below;
        level.total = level.total.saturating_add(copies * shape.count);
        level.fewest_units.resize(units.len(), u32::MAX);
        level.fewest_units.iter_mut().zip(&units).for_each(|(fewest, &n)| *fewest = n.min(*fewest));
        units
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

    fn add(&mut self, group: &Group) -> Result<(), ClusterError> {
        let (first_cell, first_node) = (self.cluster.all_cells().end, self.cluster.nodes.len());
        self.layouts.clear();
        group.shapes.iter().for_each(|shape| self.grow(shape));
        let cells = Span::new(first_cell, self.cluster.all_cells().end);
        self.cluster.groups.push((group.properties.clone(), cells));

        let (nodes, names) = (&mut self.cluster.nodes[first_node..], &group.node_names);
        if !names.is_empty() && names.len() != nodes.len() {
            let group = self.cluster.groups.len();
            return Err(ClusterError::NameCount { group, nodes: nodes.len(), names: names.len() });
        }
        nodes.iter_mut().zip(names).for_each(|(node, name)| node.name.clone_from(name));
        Ok(())
    }

    fn grow(&mut self, shape: &Shape) {
        let level = self.level_of(shape);
        if shape.is_loose_leaves() {
            self.inside_cells |= 1 << level.0;
            return self.add_cell(shape, shape.count);
        }
        let is_above_cells = shape.has_node_inside();
        self.above_cells |= u64::from(is_above_cells) << level.0;
        for _ in 0..shape.count {
            let first = self.cluster.all_cells().end;
            if is_above_cells {
                shape.inside.iter().for_each(|shape| self.grow(shape));
            } else {
                self.add_cell(shape, 1);
            }
            let cells = Span::new(first, self.cluster.all_cells().end);
            self.cluster.levels[level.index()].blocks.push(cells);
        }
    }

    /// Adds one cell made of `blocks` blocks of the shape.
    fn add_cell(&mut self, shape: &Shape, blocks: u32) {
        let known = self.layouts.iter().find(|(known, _)| std::ptr::eq(*known, shape));
        let layout =
            known.map(|&(_, layout)| layout).unwrap_or_else(|| self.lay_out(shape, blocks));
        let cluster = &mut self.cluster;
        let (cell, first_unit) = (cluster.all_cells().end, cluster.units().end);
        let node = (shape.level == NODE).then_some(NodeId(cluster.nodes.len() as u32));
        cluster.nodes.extend(node.map(|node| Node { name: format!("{NODE}{}", node.0), cell }));
        let units = Span::new(first_unit, first_unit + blocks * shape.block_size() as u32);
        cluster.cells.push(Cell { units, layout, group: cluster.groups.len() as u32, node });
    }

    fn lay_out(&mut self, shape: &Shape, blocks: u32) -> u32 {
        let mut runs = vec![Vec::new(); self.cluster.levels.len()];
        let mut leaves = vec![Vec::new(); self.cluster.levels.len()];
        self.add_runs(shape, blocks, 0, &mut runs, &mut leaves);
        for (level, runs) in self.cluster.levels.iter_mut().zip(&runs) {
            let blocks = runs.iter().map(|run| run.units.len() / run.block_size).sum();
            level.most_in_a_cell = level.most_in_a_cell.max(blocks);
        }
        let leaves = leaves.into_iter().map(UnitSet::from_iter);
        let leaves =
            leaves.map(|units| Leaves { count: units.len(), units: Portion::from(&units) });
        let layout = self.cluster.layouts.len() as u32;
        self.cluster.layouts.push(Layout { runs, leaves: leaves.collect() });
        self.layouts.push((shape, layout));
        layout
    }

    fn add_runs(
        &mut self,
        shape: &Shape,
        blocks: u32,
        first: u32,
        runs: &mut [Vec<Run>],
        leaves: &mut [Vec<Span>],
    ) {
        let (level, block_size) = (self.level_of(shape).index(), shape.block_size() as u32);
        let run = Run { units: Span::new(first, first + blocks * block_size), block_size };
        match runs[level].last_mut() {
            Some(last) if last.units.end == first && last.block_size == block_size => {
                last.units.end = run.units.end;
            }
            _ => runs[level].push(run),
        }
        if shape.inside.is_empty() {
            return leaves[level].push(run.units);
        }
        let mut next = first;
        for child in (0..blocks).flat_map(|_| &shape.inside) {
            self.inside_cells |= 1 << self.level_of(child).0;
            self.add_runs(child, child.count, next, runs, leaves);
            next += child.units() as u32;
        }
    }

    fn finish(self) -> Result<Cluster, ClusterError> {
        let mut cluster = self.cluster;
        if cluster.units().is_empty() {
            return Err(ClusterError::Empty);
        }
        let mut names = BTreeSet::new();
        if let Some(node) = cluster.nodes.iter().find(|node| !names.insert(&node.name)) {
            return Err(ClusterError::SameName(node.name.clone()));
        }
        let words = cluster.words();
        for (index, level) in cluster.levels.iter_mut().enumerate() {
            if self.inside_cells >> index & 1 == 1 {
                if self.above_cells >> index & 1 == 1 {
                    return Err(ClusterError::AboveAndBelow(level.name.clone()));
                }
                level.blocks.clear();
            }
            level.is_cells = level.is_outer() && level.blocks.iter().all(|block| block.len() == 1);
            level.cells = vec![0; words];
            level.blocks.iter().for_each(|&block| bits::insert(&mut level.cells, block));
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

//! The inside of a cell, which equal cells share.

use super::{Cluster, LevelId, Scale, Shape};
use crate::resources::portion::Portion;
use crate::{Span, UnitSet};

/// Neighbouring blocks of one level and one size within a cell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) units: Span,
    pub(crate) block_size: u32,
    is_pools: bool,
    /// What the units stand for, if they are coarse.
    pub(crate) scale: Option<Scale>,
    /// The level that the blocks are directly in; `None` at the top of the cell.
    pub(crate) parent: Option<LevelId>,
}

impl Run {
    /// What one block adds to a count.
    pub(crate) fn worth(self) -> u32 {
        if self.is_pools { self.block_size } else { 1 }
    }

    /// What all of the blocks add to a count.
    pub(crate) fn counted(self) -> u64 {
        self.amount_of(self.units.len() / self.block_size * self.worth())
    }

    /// What so many of its units measure.
    pub(crate) fn amount_of(self, units: u32) -> u64 {
        self.scale.map_or(units.into(), |scale| scale.worth(units))
    }

    pub(crate) fn blocks_within(self, scope: Span) -> impl Iterator<Item = Span> {
        let Span { start, end } = self.units.clip(scope);
        (start..end)
            .step_by(self.block_size as usize)
            .map(move |first| Span::new(first, first + self.block_size))
    }
}

/// The units of one leaf level in a cell.
#[derive(Debug, Default)]
pub(crate) struct Leaves {
    pub(crate) units: Portion,
    pub(crate) count: u32,
}

/// The inside of a cell. Both lists are indexed by level.
#[derive(Debug, Default)]
pub(crate) struct Layout {
    pub(crate) runs: Vec<Vec<Run>>,
    pub(crate) leaves: Vec<Leaves>,
}

impl Layout {
    /// The runs of a level that reach into `scope`, lowest first.
    #[inline]
    pub(crate) fn runs_within(&self, level: LevelId, scope: Span) -> impl Iterator<Item = &Run> {
        let runs = &self.runs[level.index()];
        let runs = &runs[runs.partition_point(|run| run.units.end <= scope.start)..];
        runs.iter().take_while(move |run| run.units.start < scope.end)
    }
}

/// A layout in the making. Both lists are indexed by level.
struct Draft<'a> {
    cluster: &'a Cluster,
    runs: Vec<Vec<Run>>,
    leaves: Vec<Vec<Span>>,
}

impl Cluster {
    /// Adds the layout of a cell made of `blocks` blocks of the shape, and returns its number.
    pub(super) fn lay_out(&mut self, shape: &Shape, blocks: u32) -> u32 {
        let levels = self.levels.len();
        let mut draft = Draft {
            cluster: self,
            runs: vec![Vec::new(); levels],
            leaves: vec![Vec::new(); levels],
        };
        draft.add(shape, blocks, 0, None);
        let Draft { runs, leaves, .. } = draft;
        for (level, runs) in self.levels.iter_mut().zip(&runs) {
            let counted = runs.iter().map(|run| run.counted()).fold(0, u64::saturating_add);
            level.most_in_a_cell = level.most_in_a_cell.max(counted);
            for parent in runs.iter().filter_map(|run| run.parent) {
                level.inner_parents |= 1 << parent.0;
            }
        }
        let leaves = leaves.into_iter().map(UnitSet::from_iter);
        let leaves =
            leaves.map(|units| Leaves { count: units.len(), units: Portion::from(&units) });
        self.layouts.push(Layout { runs, leaves: leaves.collect() });
        self.layouts.len() as u32 - 1
    }
}

impl Draft<'_> {
    fn add(&mut self, shape: &Shape, blocks: u32, first: u32, parent: Option<LevelId>) {
        let level = self.cluster.find_level(&shape.level).expect("levels are named first");
        let (block_size, is_pools) = (shape.block_size() as u32, shape.is_pools());
        let units = Span::new(first, first + blocks * block_size);
        let (runs, scale) = (&mut self.runs[level.index()], shape.scale());
        match runs.last_mut() {
            Some(last)
                if (last.units.end, last.block_size, last.is_pools, last.parent)
                    == (first, block_size, is_pools, parent)
                    && last.scale.or(scale).is_none() =>
            {
                last.units.end = units.end
            }
            _ => runs.push(Run { units, block_size, is_pools, scale, parent }),
        }
        if shape.inside.is_empty() {
            return self.leaves[level.index()].push(units);
        }
        let mut next = first;
        for child in (0..blocks).flat_map(|_| &shape.inside) {
            self.add(child, child.count, next, Some(level));
            next += child.units() as u32;
        }
    }
}

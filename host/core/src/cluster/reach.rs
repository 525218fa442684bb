//! The most that a request can take, whichever units happen to be free.
//!
//! What it takes from an idle cluster is no bound: `node=1` may get the largest node, not the lowest.

use std::collections::BTreeMap;

use super::layout::{Layout, Run};
use super::{Cluster, LevelId, NODE, saturated};
use crate::filter::resolve_names;
use crate::resources::bits;
use crate::{Count, Request, Span, Term};

/// Upper bounds by level, for the nodes and all levels in or beside them. A block counts if any of
/// its units may be taken, so two threads count as two cores. Levels with none are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// In all. `node` counts only the nodes that are asked for as such, or as part of a larger block.
    pub total: BTreeMap<String, u64>,
    /// On any one node.
    pub per_node: BTreeMap<String, u64>,
}

/// A number for each level.
type Amounts = Vec<u64>;

fn merge(amounts: &mut Amounts, others: &Amounts, with: impl Fn(u64, u64) -> u64) {
    for (amount, &other) in amounts.iter_mut().zip(others) {
        *amount = with(*amount, other);
    }
}

fn times(amounts: Amounts, factor: u64) -> Amounts {
    amounts.into_iter().map(|amount| amount.saturating_mul(factor)).collect()
}

/// What some terms can take.
struct Bound {
    total: Amounts,
    per_node: Amounts,
    /// The most that any node has which they may use.
    of_a_node: Amounts,
}

/// The cells that a term may use.
struct Scope<'a> {
    cells: Vec<u64>,
    layouts: Vec<&'a Layout>,
    /// What they have together, and the most that a cell has, or a node.
    total: Amounts,
    of_a_cell: Amounts,
    of_a_node: Amounts,
}

impl Layout {
    /// The blocks that reach into these units. Pools count by their size.
    fn amounts(&self, units: Span) -> Amounts {
        let in_run = |run: &Run| {
            let Span { start, end } = run.units.clip(units);
            let (first, size) = (run.units.start, run.block_size / run.worth());
            run.amount_of((end - first).div_ceil(size) - (start - first) / size)
        };
        let of_level = |level| {
            self.runs_within(LevelId(level as u8), units).map(in_run).fold(0, u64::saturating_add)
        };
        (0..self.runs.len()).map(of_level).collect()
    }
}

impl Cluster {
    /// The most that this request can take. It may be more than it ever does.
    pub fn reach(&self, request: &Request) -> Reach {
        let mut parts = request.parts().to_vec();
        if resolve_names(&mut parts, self).is_err() {
            return Reach::default();
        }
        let mut cells = vec![0; self.words()];
        bits::insert(&mut cells, self.all_cells());
        let Bound { total, per_node, .. } = self.bound_all(&parts, &cells, false);
        let named = |amounts: Amounts| {
            let levels = self.level_names().map(String::from);
            levels.zip(amounts).filter(|&(_, amount)| amount > 0).collect()
        };
        Reach { total: named(total), per_node: named(per_node) }
    }

    /// The other leaf levels that have all their units in blocks of this one, as threads are in cores.
    pub fn leaves_within(&self, level: &str) -> Vec<&str> {
        let Some(holder) = self.find_level(level) else { return Vec::new() };
        let (mut within, mut all) = (self.no_amounts(), self.no_amounts());
        for layout in &self.layouts {
            for run in &layout.runs[holder.index()] {
                merge(&mut within, &layout.amounts(run.units), u64::saturating_add);
            }
            let counted =
                |runs: &[Run]| runs.iter().map(|it| it.counted()).fold(0, u64::saturating_add);
            let leaves = layout.runs.iter().zip(&layout.leaves);
            let leaves =
                leaves.map(|(runs, leaves)| if leaves.count > 0 { counted(runs) } else { 0 });
            merge(&mut all, &leaves.collect(), u64::saturating_add);
        }
        let is_within = |index: usize| all[index] > 0 && within[index] == all[index];
        let names = self.level_names().enumerate();
        names.filter(|&(index, name)| name != level && is_within(index)).map(|it| it.1).collect()
    }

    fn no_amounts(&self) -> Amounts {
        vec![0; self.levels.len()]
    }

    fn scope(&self, cells: Vec<u64>) -> Scope<'_> {
        let mut kinds = BTreeMap::new();
        for run in bits::runs(&cells, self.all_cells()) {
            let run = &self.cells[run.start as usize..run.end as usize];
            for alike in run.chunk_by(|one, other| one.layout == other.layout) {
                kinds.entry(alike[0].layout).or_insert((alike[0], 0)).1 += alike.len() as u64;
            }
        }
        let [mut total, mut of_a_cell, mut of_a_node] = [(); 3].map(|()| self.no_amounts());
        for (cell, count) in kinds.values() {
            let amounts = self.layout(cell).amounts(Span::new(0, cell.units.len()));
            merge(&mut of_a_cell, &amounts, u64::max);
            if cell.node.is_some() {
                merge(&mut of_a_node, &amounts, u64::max);
            }
            merge(&mut total, &times(amounts, *count), u64::saturating_add);
        }
        let layouts = kinds.values().map(|(cell, _)| self.layout(cell)).collect();
        Scope { cells, layouts, total, of_a_cell, of_a_node }
    }

    fn bound_all(&self, terms: &[Term], cells: &[u64], is_in_node: bool) -> Bound {
        let [total, per_node, of_a_node] = [(); 3].map(|()| self.no_amounts());
        let mut sum = Bound { total, per_node, of_a_node };
        for bound in terms.iter().filter_map(|term| self.bound(term, cells.to_vec(), is_in_node)) {
            merge(&mut sum.total, &bound.total, u64::saturating_add);
            merge(&mut sum.per_node, &bound.per_node, u64::saturating_add);
            merge(&mut sum.of_a_node, &bound.of_a_node, u64::max);
        }
        merge(&mut sum.per_node, &sum.of_a_node, u64::min);
        sum
    }

    /// `None` if the cluster has no such level.
    fn bound(&self, term: &Term, mut cells: Vec<u64>, is_in_node: bool) -> Option<Bound> {
        let level = if term.is_slot() { None } else { Some(self.find_level(&term.level)?) };
        if let Some(filter) = &term.filter {
            bits::intersect(&mut cells, &self.cells_passing(filter));
        }
        if let Some(level) = level {
            bits::intersect(&mut cells, &self.level(level).cells);
        }
        let scope = self.scope(cells);
        let inside = (!term.is_whole())
            .then(|| self.bound_all(&term.inside, &scope.cells, is_in_node || term.level == NODE));
        let mut one = level.map_or_else(|| scope.total.clone(), |it| self.of_a_block(it, &scope));
        if let Some(inside) = &inside {
            merge(&mut one, &inside.total, u64::min);
        }
        let is_inner = level.is_some_and(|level| !self.level(level).is_outer());
        if let Some(node) = self.find_level(NODE).filter(|_| is_inner || term.level == NODE) {
            one[node.index()] = (!is_inner).into();
        }
        let mut per_node = one.clone();
        let mut total = times(one, self.most_blocks(term, level, &scope, is_in_node));
        merge(&mut total, &scope.total, u64::min);
        if term.level != NODE {
            per_node.clone_from(&total);
        }
        // No node is in two blocks of an outer level.
        if let Some(inside) = inside.filter(|_| level.is_some() && !is_inner) {
            per_node = inside.per_node;
        }
        merge(&mut per_node, &scope.of_a_node, u64::min);
        Some(Bound { total, per_node, of_a_node: scope.of_a_node })
    }

    /// The most that one block of a level has. For a pool, that is one of its units.
    fn of_a_block(&self, level: LevelId, scope: &Scope<'_>) -> Amounts {
        if let Some(widest) = self.level(level).blocks.iter().map(|block| block.len()).max() {
            return times(scope.of_a_cell.clone(), widest.into());
        }
        let mut most = self.no_amounts();
        for layout in &scope.layouts {
            for run in &layout.runs[level.index()] {
                if run.block_size == run.worth() {
                    merge(&mut most, &layout.amounts(run.units), |most, it| most.max(it.min(1)));
                    continue;
                }
                for block in run.blocks_within(run.units) {
                    merge(&mut most, &layout.amounts(block), u64::max);
                }
            }
        }
        most
    }

    fn most_blocks(
        &self,
        term: &Term,
        level: Option<LevelId>,
        scope: &Scope<'_>,
        is_in_node: bool,
    ) -> u64 {
        let existing = level.map_or(u64::MAX, |level| self.level(level).total);
        let count = match &term.count {
            Count::Exactly(count) => *count,
            Count::Among(choices) => {
                choices.at_most(saturated(existing)).map_or(existing, u64::from)
            }
            Count::All | Count::Best => existing,
            Count::BestHalf => existing / 2,
        };
        // Pools are taken whole, so the last may give more than is missing.
        let runs =
            level.iter().flat_map(|it| scope.layouts.iter().map(|its| &its.runs[it.index()]));
        if runs.clone().flatten().any(|run| run.scale.is_some()) {
            return runs.map(|runs| most_given(runs, count, is_in_node)).fold(count, u64::max);
        }
        let sizes = runs.flatten().map(|run| u64::from(run.worth()));
        match (sizes.clone().min(), sizes.max()) {
            (Some(least), Some(most)) if least == most => count.div_ceil(most).saturating_mul(most),
            (_, most) => count.saturating_add(most.unwrap_or(1) - 1),
        }
    }
}

/// The most that `count` of a coarse level can come to, if these runs of a cell supply the last of it.
fn most_given(runs: &[Run], count: u64, is_in_node: bool) -> u64 {
    let given = |run: &Run| match run.scale {
        Some(scale) if is_in_node && runs.len() == 1 => scale.worth(scale.units_for(count)),
        Some(scale) => count.saturating_add(scale.longest_step() - 1),
        None => count.saturating_add(u64::from(run.worth()) - 1),
    };
    runs.iter().map(given).fold(0, u64::max)
}

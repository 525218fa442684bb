//! First fit within one cell.

use super::vacancy::insert_locally;
use super::{InnerBlocks, InnerNeed, InnerSource, Matcher, Vacancy};
use crate::cluster::{Cell, LevelId, saturated};
use crate::resources::portion::Portion;
use crate::{Cluster, Span};

/// Where in a cell to look.
#[derive(Clone, Copy)]
pub(super) struct Room<'a> {
    pub(super) cell: &'a Cell,
    /// In the cell's own numbering.
    scope: Span,
    /// If given, only blocks directly in one of this level will do.
    pub(super) parent: Option<LevelId>,
}

impl<'a> Room<'a> {
    pub(super) fn all_of(cell: &'a Cell) -> Self {
        Self { cell, scope: Span::new(0, cell.units.len()), parent: None }
    }

    fn within(self, scope: Span) -> Self {
        Self { scope, parent: None, ..self }
    }
}

impl InnerSource {
    /// Whether every unit of the cell is one of its blocks, and counts as one.
    pub(super) fn is_each_unit_of(&self, cluster: &Cluster, cell: &Cell) -> bool {
        let Self::Blocks(InnerBlocks { level, inside, .. }) = self else { return false };
        let [run] = &cluster.layout(cell).runs[level.index()][..] else { return false };
        let is_plain = inside.is_empty() && run.block_size == 1 && run.scale.is_none();
        is_plain && run.units.len() == cell.units.len()
    }
}

impl<V: Vacancy> Matcher<'_, V> {
    /// Serves every need or picks nothing.
    pub(super) fn serve_inside(
        &mut self,
        needs: &[InnerNeed],
        room: Room<'_>,
        held: &Portion,
    ) -> bool {
        let picked_before = self.picks.len();
        for need in needs {
            let served = if self.keeps_siblings_apart && self.picks.len() > picked_before {
                let (mut held, picked) =
                    (held.clone(), self.picks[picked_before..].iter().copied());
                insert_locally(&mut held, picked, room.cell.units.start);
                self.serve_one_inside(need, room, &held)
            } else {
                self.serve_one_inside(need, room, held)
            };
            if !served {
                self.picks.truncate(picked_before);
                return false;
            }
        }
        true
    }

    #[inline]
    pub(super) fn serve_one_inside(
        &mut self,
        need: &InnerNeed,
        room: Room<'_>,
        held: &Portion,
    ) -> bool {
        self.settle(&need.quantity, |this, most| this.take_inside(&need.source, most, room, held))
    }

    /// Picks up to `most` blocks or slots, and returns how many.
    #[inline]
    pub(super) fn take_inside(
        &mut self,
        source: &InnerSource,
        most: u64,
        room: Room<'_>,
        held: &Portion,
    ) -> u64 {
        let (parents, inside) = match source {
            InnerSource::Blocks(blocks) => return self.take_blocks(blocks, most, room, held),
            InnerSource::Slots { parents, inside } => (parents, inside),
        };
        let (layout, mut left) = (self.cluster.layout(room.cell), most);
        for &parent in parents {
            let runs = layout.runs_within(parent, room.scope);
            for block in runs.flat_map(|run| run.blocks_within(room.scope)) {
                let room = Room { parent: Some(parent), ..room.within(block) };
                left -= self.fill_inner_slots(inside, left, room, held);
                if left == 0 {
                    return most;
                }
            }
        }
        most - left
    }

    fn take_blocks(
        &mut self,
        blocks: &InnerBlocks,
        most: u64,
        room: Room<'_>,
        held: &Portion,
    ) -> u64 {
        let (Room { cell, scope, parent }, mut left) = (room, most);
        for run in self.cluster.layout(cell).runs_within(blocks.level, scope) {
            if parent.is_some() && run.parent != parent {
                continue;
            }
            if run.block_size == 1 && blocks.inside.is_empty() {
                let pick = |gap: Span| self.picks.push(gap.offset(cell.units.start));
                let wanted = run.scale.map_or(saturated(left), |scale| scale.units_for(left));
                let found = held.lowest_gaps(run.units.clip(scope), wanted, pick);
                left = left.saturating_sub(run.amount_of(found));
            } else {
                let serves = |&block: &Span| self.pick_block(blocks, room.within(block), held);
                let wanted = left.div_ceil(run.worth().into()) as usize;
                let found = run.blocks_within(scope).filter(serves).take(wanted).count() as u32;
                left = left.saturating_sub((found * run.worth()).into());
            }
            if left == 0 {
                break;
            }
        }
        most - left
    }

    fn pick_block(&mut self, blocks: &InnerBlocks, block: Room<'_>, held: &Portion) -> bool {
        if !blocks.is_whole {
            return self.serve_inside(&blocks.inside, block, held);
        }
        let serves = !held.touches(block.scope)
            && (blocks.inside.is_empty() || self.contains(&blocks.inside, block));
        if serves {
            self.picks.push(block.scope.offset(block.cell.units.start));
        }
        serves
    }

    /// Whether the block, when idle, meets the needs. Picks nothing.
    fn contains(&mut self, needs: &[InnerNeed], block: Room<'_>) -> bool {
        let (picked_before, cap) = (self.picks.len(), std::mem::take(&mut self.cap));
        let contains = self.serve_inside(needs, block, &Portion::default());
        self.picks.truncate(picked_before);
        self.cap = cap;
        contains
    }
}

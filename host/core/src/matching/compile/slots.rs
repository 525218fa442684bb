//! Compiling slots, whose members must have one parent.

use super::{Compiler, stated_quantity};
use crate::cluster::LevelId;
use crate::matching::{InnerSource, Member, Misfit, Need, Source};
use crate::resources::bits;
use crate::{Cluster, Count, Term};

/// The levels whose blocks can have every member of a slot directly in them.
pub(super) struct Parents {
    /// Cells, and blocks within them.
    pub(super) inner: Vec<LevelId>,
    /// Blocks above cells, where `None` is the cluster itself.
    outer: Vec<Option<LevelId>>,
}

impl Parents {
    /// For a slot that must lie in a block of the level `within`.
    pub(super) fn of(slot: &Term, within: Option<LevelId>, cluster: &Cluster) -> Self {
        let members = || {
            let ids = slot.inside.iter().filter_map(|member| cluster.find_level(&member.level));
            ids.map(|id| cluster.level(id))
        };
        let allowed = within.map_or(u64::MAX, |id| 1 << id.0 | cluster.level(id).below);
        let levels =
            || (0..cluster.level_count() as u8).filter(|id| allowed >> id & 1 == 1).map(LevelId);
        let is_inner = |id: &LevelId| members().all(|level| level.inner_parents >> id.0 & 1 == 1);
        let is_outer = |id: &Option<LevelId>| {
            members().all(|level| level.outer_parents.iter().any(|(parent, _)| parent == id))
        };
        let outer = levels().map(Some).chain(within.is_none().then_some(None));
        Self { inner: levels().filter(is_inner).collect(), outer: outer.filter(is_outer).collect() }
    }
}

/// The cells of the blocks of `level` that lie directly in an outer `parent`.
fn cells_under(parent: Option<LevelId>, level: LevelId, cluster: &Cluster) -> Vec<u64> {
    let mut cells = vec![0; cluster.words()];
    for (_, span) in cluster.level(level).outer_parents.iter().filter(|(p, _)| *p == parent) {
        bits::insert(&mut cells, *span);
    }
    cells
}

impl Compiler<'_> {
    pub(super) fn slots(
        &mut self,
        slot: &Term,
        within: Option<LevelId>,
        eligible: &[u64],
        copies: u64,
    ) -> Result<Need, Misfit> {
        let (cluster, quantity, mut cells) =
            (self.cluster, stated_quantity(slot), eligible.to_vec());
        self.narrow(slot, &mut cells);
        let Parents { inner, outer } = Parents::of(slot, within, cluster);
        // With several sources, none of them is sure to supply anything.
        let is_certain = outer.len() + usize::from(!inner.is_empty()) == 1;
        let slots = if is_certain { copies.saturating_mul(quantity.fewest()) } else { 0 };

        let mut sources = Vec::new();
        if !inner.is_empty() || outer.is_empty() {
            let fitting = |member: &Term| {
                cluster.level(self.level(member)).most_in_a_cell / stated_quantity(member).fewest()
            };
            let per_cell = slot.inside.iter().map(fitting).min().unwrap_or(0).max(1);
            let source = self.inner_slots(slot, inner)?;
            sources.push(self.gathered(slot, source, per_cell, cells.clone(), slots));
        }
        for parent in outer {
            let member = |term: &Term| {
                let mut under = cells_under(parent, self.level(term), cluster);
                bits::intersect(&mut under, &cells);
                Ok(Member { need: self.need(term, &under, slots)?, share: self.share(term) })
            };
            let inside = slot.inside.iter().map(member).collect::<Result<_, _>>()?;
            sources.push(Source::Slots { parent, inside });
        }
        let source = if is_certain { sources.remove(0) } else { Source::Several(sources) };
        Ok(Need { quantity, source })
    }

    pub(super) fn inner_slots(
        &self,
        slot: &Term,
        parents: Vec<LevelId>,
    ) -> Result<InnerSource, Misfit> {
        if parents.is_empty() {
            let members: Vec<_> =
                slot.inside.iter().map(|term| format!("`{}`", term.level)).collect();
            return Err(Misfit::NoCommonParent(members.join(" and ")));
        }
        let member =
            |term| Ok(Member { need: self.inner_need(term, None)?, share: self.share(term) });
        let inside = slot.inside.iter().map(member).collect::<Result<_, _>>()?;
        Ok(InnerSource::Slots { parents, inside })
    }

    fn share(&self, member: &Term) -> Option<u64> {
        match member.count {
            Count::Exactly(count) if !self.cluster.level(self.level(member)).has_pools => {
                Some(count)
            }
            _ => None,
        }
    }
}

//! What each queue holds, and what that entitles it to.

use crate::tree::{Amounts, BranchId, LEVELS_MAX};
use crate::{Preemption, QueueTree};

/// By queue, counting the queues in it.
#[derive(Clone)]
pub(super) struct Holdings<'a> {
    tree: &'a QueueTree,
    held: Vec<Amounts>,
}

/// What a job may take back for its queue.
pub(super) struct Entitlement<'a> {
    /// The job's queue and those that it is in, up to the one that its victims must be in.
    crossed: &'a [BranchId],
    /// That one, unless it is the root.
    scope: Option<BranchId>,
    /// How many of `crossed` a victim is outside of at least, so that a guarantee is among them.
    fewest_crossed: usize,
    /// What is left of the guarantees.
    unused: Amounts,
}

/// A running job, as far as the tree tells jobs apart.
#[derive(Clone, Copy)]
pub(super) struct Share<'a> {
    pub(super) path: &'a [BranchId],
    pub(super) amounts: Amounts,
}

impl<'a> Holdings<'a> {
    pub(super) fn new(tree: &'a QueueTree) -> Self {
        Self { tree, held: vec![Amounts::default(); tree.len()] }
    }

    pub(super) fn add(&mut self, share: Share<'_>) {
        self.change(share, u64::saturating_add);
    }

    pub(super) fn remove(&mut self, share: Share<'_>) {
        self.change(share, u64::saturating_sub);
    }

    fn change(&mut self, Share { path, amounts }: Share<'_>, by: fn(u64, u64) -> u64) {
        for held in path.iter().map(|id| id.0) {
            self.held[held] =
                std::array::from_fn(|level| by(self.held[held][level], amounts[level]));
        }
    }

    /// The levels that a share has units of, with what the queue would hold of them besides.
    fn levels(&self, id: BranchId, amounts: Amounts) -> impl Iterator<Item = (usize, u64)> {
        let levels = (0..LEVELS_MAX).filter(move |&level| amounts[level] > 0);
        levels.map(move |level| (level, self.held[id.0][level]))
    }

    fn exceeds_max(&self, id: BranchId, amounts: Amounts) -> bool {
        self.levels(id, amounts).any(|(level, held)| {
            self.tree[id].max[level].is_some_and(|most| amounts[level] > most.saturating_sub(held))
        })
    }

    pub(super) fn has_headroom(&self, ask: Share<'_>) -> bool {
        ask.path.iter().all(|&id| !self.exceeds_max(id, ask.amounts))
    }

    /// `None` unless a guarantee has room for the ask.
    ///
    /// The way up ends at a fence, at a `max` that the ask would exceed, and at a guarantee that has
    /// no room for it: there it can only take from others in the same queue.
    pub(super) fn entitlement(&self, ask: Share<'a>) -> Option<Entitlement<'a>> {
        let (mut unused, mut fewest_crossed, mut crossed) = ([u64::MAX; LEVELS_MAX], None, 0);
        for &id in ask.path {
            let branch = &self.tree[id];
            let left = |level: usize| {
                Some(branch.guaranteed[level]?.saturating_sub(self.held[id.0][level]))
            };
            if branch.terms.preemption == Preemption::Fence
                || self.exceeds_max(id, ask.amounts)
                || (0..LEVELS_MAX)
                    .any(|level| left(level).is_some_and(|left| ask.amounts[level] > left))
            {
                break;
            }
            crossed += 1;
            if self.levels(id, ask.amounts).any(|(level, _)| left(level).is_some()) {
                fewest_crossed.get_or_insert(crossed);
            }
            unused =
                std::array::from_fn(|level| left(level).unwrap_or(u64::MAX).min(unused[level]));
        }
        Some(Entitlement {
            crossed: &ask.path[..crossed],
            scope: ask.path.get(crossed).copied(),
            fewest_crossed: fewest_crossed?,
            unused,
        })
    }

    /// Whether each of these queues holds more than it is guaranteed of something that the share
    /// has, or is guaranteed none of that.
    fn can_spare(&self, path: &[BranchId], amounts: Amounts) -> bool {
        path.iter().all(|&id| {
            let is_above =
                |(level, held): (usize, u64)| Some(held > self.tree[id].guaranteed[level]?);
            let mut verdicts = self.levels(id, amounts).filter_map(is_above).peekable();
            verdicts.peek().is_none() || verdicts.any(|is_above| is_above)
        })
    }
}

impl Entitlement<'_> {
    /// The queues of the job in need and those of a victim, up to the one that both are in.
    pub(super) fn apart<'a>(&self, path: &'a [BranchId]) -> Option<(&[BranchId], &'a [BranchId])> {
        let inside = match self.scope {
            Some(scope) => &path[..path.iter().position(|&id| id == scope)?],
            None => path,
        };
        let shared = self.crossed.iter().rev().zip(inside.iter().rev());
        let shared = shared.take_while(|(ours, theirs)| ours == theirs).count();
        let ours = &self.crossed[..self.crossed.len() - shared];
        (ours.len() >= self.fewest_crossed).then(|| (ours, &inside[..inside.len() - shared]))
    }
}

/// Victims, taken one after another.
pub(super) struct Toll<'a> {
    entitlement: &'a Entitlement<'a>,
    holdings: Holdings<'a>,
    unused: Amounts,
}

impl<'a> Toll<'a> {
    pub(super) fn new(entitlement: &'a Entitlement<'a>, holdings: &Holdings<'a>) -> Self {
        Self { entitlement, holdings: holdings.clone(), unused: entitlement.unused }
    }

    /// Whether the victim's queues are above their guarantees before it goes, and it fits in what
    /// is left of the guarantee of the job in need.
    pub(super) fn allows(&self, Share { path, amounts }: Share<'_>) -> bool {
        amounts.iter().zip(self.unused).all(|(&amount, unused)| amount <= unused)
            && (self.entitlement.apart(path))
                .is_some_and(|(_, theirs)| self.holdings.can_spare(theirs, amounts))
    }

    /// Takes the victim if that is [allowed](Self::allows).
    pub(super) fn take(&mut self, victim: Share<'_>) -> bool {
        let is_allowed = self.allows(victim);
        if is_allowed {
            self.holdings.remove(victim);
            self.unused = std::array::from_fn(|level| self.unused[level] - victim.amounts[level]);
        }
        is_allowed
    }
}

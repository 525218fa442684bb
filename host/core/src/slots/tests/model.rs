//! What the slot set is tested against: a list of holds, and a tree that is searched unit by unit.

use std::collections::BTreeSet;

use crate::{Count, FOREVER, Request, Shape, Term, Time, UnitSet, Window};

type Units = BTreeSet<u32>;

pub(super) struct Block {
    pub(super) level: String,
    pub(super) units: Units,
    /// What it adds to a count: more than 1 for a pool.
    pub(super) worth: u32,
    pub(super) children: Vec<Block>,
}

impl Block {
    pub(super) fn grow(shapes: &[Shape], next: &mut u32) -> Vec<Block> {
        let mut blocks = Vec::new();
        for shape in
            shapes.iter().flat_map(|shape| std::iter::repeat_n(shape, shape.count as usize))
        {
            let first = *next;
            let children = Self::grow(&shape.inside, next);
            *next += if children.is_empty() { shape.size } else { 0 };
            blocks.push(Block {
                level: shape.level.clone(),
                units: (first..*next).collect(),
                worth: shape.size,
                children,
            });
        }
        blocks
    }

    fn below(&self, level: &str) -> Vec<&Block> {
        self.children
            .iter()
            .flat_map(|child| if child.level == level { vec![child] } else { child.below(level) })
            .collect()
    }
}

pub(super) struct Model {
    pub(super) root: Block,
    /// The units of the first group, which is the one that filters pass.
    pub(super) fast: Units,
    pub(super) holds: Vec<(UnitSet, Window)>,
}

impl Model {
    pub(super) fn free(&self, window: Window) -> Units {
        let held: Units = self
            .holds
            .iter()
            .filter(|(_, held)| held.overlaps(window))
            .flat_map(|(units, _)| units.iter())
            .collect();
        &self.root.units - &held
    }

    fn first_fit(&self, terms: &[Term], scope: &Block, free: &Units) -> Option<Units> {
        let mut taken = Units::new();
        for term in terms {
            let eligible = if term.filter.is_some() { &self.fast } else { &self.root.units };
            let usable = &(free - &taken) & eligible;
            let fits = match term.is_slot() {
                true => self.slots(&term.inside, scope, usable),
                false => self.fits(term, &scope.below(&term.level), &usable),
            };
            let all = || {
                scope
                    .below(&term.level)
                    .iter()
                    .filter(|block| block.units.is_subset(eligible))
                    .count()
            };
            let count = if term.count == Count::All {
                Count::Exactly(all() as u64)
            } else {
                term.count.clone()
            };
            taken.extend(choose(&count, fits)?);
        }
        Some(taken)
    }

    /// What each block that could serve the term would give, and what it counts for.
    fn fits(&self, term: &Term, blocks: &[&Block], usable: &Units) -> Vec<(Units, u32)> {
        let fit = |block: &&Block| {
            let inside = self.first_fit(&term.inside, block, &(usable & &block.units))?;
            let whole = || block.units.is_subset(usable).then(|| block.units.clone());
            let units = if term.inside.is_empty() || term.is_exclusive { whole()? } else { inside };
            Some((units, block.worth))
        };
        blocks.iter().filter_map(fit).collect()
    }

    /// Every slot that can be filled, one after another, from the children of one block each.
    fn slots(&self, members: &[Term], parent: &Block, mut usable: Units) -> Vec<(Units, u32)> {
        let mut slots = Vec::new();
        let fill = |member: &Term, usable: &Units| {
            let children: Vec<_> =
                parent.children.iter().filter(|child| child.level == member.level).collect();
            let exclusive = Term { is_exclusive: true, ..member.clone() };
            choose(&member.count, self.fits(&exclusive, &children, usable))
        };
        while let Some(parts) =
            members.iter().map(|member| fill(member, &usable)).collect::<Option<Vec<_>>>()
        {
            let slot: Units = parts.into_iter().flatten().collect();
            usable = &usable - &slot;
            slots.push((slot, 1));
        }
        for child in parent.children.iter().filter(|child| !child.children.is_empty()) {
            slots.extend(self.slots(members, child, &usable & &child.units));
        }
        slots
    }

    pub(super) fn earliest(
        &self,
        request: &Request,
        length: Time,
        from: Time,
        edges: &BTreeSet<Time>,
    ) -> Option<(Time, Units)> {
        let mut starts = [from].into_iter().chain(edges.range(from + 1..FOREVER).copied());
        starts.find_map(|start| {
            Some((
                start,
                self.first_fit(
                    request.parts(),
                    &self.root,
                    &self.free(Window::lasting(start, length)),
                )?,
            ))
        })
    }
}

/// The first of `fits` that together reach the count.
fn choose(count: &Count, fits: Vec<(Units, u32)>) -> Option<Units> {
    let found = fits.iter().map(|(_, worth)| worth).sum();
    let mut left = match count {
        Count::Exactly(count) => *count as u32,
        Count::Among(choices) => choices.at_most(found)?,
        Count::All | Count::Best => found,
        Count::BestHalf => found / 2,
    };
    if !(1..=found).contains(&left) {
        return None;
    }
    let is_wanted = |(_, worth): &(Units, u32)| {
        let rest = left.saturating_sub(*worth);
        std::mem::replace(&mut left, rest) > 0
    };
    Some(fits.into_iter().take_while(is_wanted).flat_map(|(units, _)| units).collect())
}

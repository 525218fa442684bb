//! Finding the fewest and most expendable jobs whose units let another start.

use crate::UnitSet;
use crate::state::entry::Entry;

/// A running job.
#[derive(Clone, Copy, Debug)]
pub(super) struct Holder<'a> {
    pub(super) entry: &'a Entry,
    pub(super) units: &'a UnitSet,
}

/// Lets the search be tested without jobs.
pub(super) trait Holds {
    fn units(&self) -> &UnitSet;
}

impl Holds for Holder<'_> {
    fn units(&self) -> &UnitSet {
        self.units
    }
}

pub(super) fn units_of(holders: &[impl Holds]) -> UnitSet {
    holders.iter().flat_map(|holder| holder.units().spans()).copied().collect()
}

/// Those that hold any of the units.
pub(super) fn on<H: Holds + Copy>(units: &UnitSet, holders: &[H]) -> Vec<H> {
    holders.iter().filter(|holder| holder.units().overlaps(units)).copied().collect()
}

/// What `serve` takes from `open` once some of `ranked` are gone, the most expendable first.
///
/// The victims are the holders [`on`] those units. None of them could be spared, and the least
/// expendable one is as early in `ranked` as it can be.
pub(super) fn cheapest<H: Holds + Copy>(
    open: &UnitSet,
    ranked: &[H],
    serve: impl Fn(&UnitSet) -> Option<UnitSet>,
) -> Option<UnitSet> {
    let without_first = |gone: usize| open.difference(&units_of(&ranked[gone..]));
    let (mut units, mut unsure) = (serve(open)?, 0..ranked.len());
    while !unsure.is_empty() {
        let gone = unsure.start.midpoint(unsure.end);
        match serve(&without_first(gone)) {
            Some(served) => {
                units = served;
                unsure.end = gone;
            }
            None => unsure.start = gone + 1,
        }
    }
    let (victims, spared): (Vec<H>, Vec<H>) =
        ranked.iter().partition(|holder| holder.units().overlaps(&units));
    let mut free = open.difference(&units_of(&spared));
    for victim in victims.iter().rev() {
        let fewer = free.difference(victim.units());
        if let Some(served) = serve(&fewer) {
            units = served;
            free = fewer;
        }
    }
    Some(units)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::Span;

    impl Holds for &UnitSet {
        fn units(&self) -> &UnitSet {
            self
        }
    }

    /// Takes `count` units of one node, where a node has four.
    fn serve(count: usize, free: &UnitSet) -> Option<UnitSet> {
        (0..4).find_map(|node| {
            let units = free.iter().filter(|unit| unit / 4 == node).take(count);
            Some(units.map(|unit| Span::new(unit, unit + 1)).collect::<UnitSet>())
                .filter(|units| units.len() as usize == count)
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_victim_could_be_spared_and_none_is_dearer_than_it_must_be(
            spans in prop::collection::vec((0..16_u32, 1..4_u32), 0..12),
            count in 1..=4_usize,
        ) {
            let sets: Vec<UnitSet> = spans.iter().map(|&(first, units)| Span::new(first, first + units).into()).collect();
            let (ranked, open) = (Vec::from_iter(&sets), UnitSet::from(Span::new(0, 16)));
            let units = cheapest(&open, &ranked, |free| serve(count, free)).unwrap();
            let victims: Vec<usize> = (0..sets.len()).filter(|&index| sets[index].overlaps(&units)).collect();
            let fits_without = |is_gone: &dyn Fn(usize) -> bool| {
                let kept = (0..sets.len()).filter(|&index| !is_gone(index));
                serve(count, &kept.fold(open.clone(), |free, index| free.difference(&sets[index]))).is_some()
            };
            for &spared in &victims {
                prop_assert!(!fits_without(&|index| index != spared && victims.contains(&index)));
            }
            prop_assert!(victims.last().is_none_or(|&dearest| !fits_without(&|index| index < dearest)));
        }
    }
}

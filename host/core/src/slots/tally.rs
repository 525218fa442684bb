//! How much is free in a slot, which rules out most windows before any bit is read.

use multiversion::multiversion;

pub(super) const TALLIED_LEVELS: usize = 3;

/// The idle cells of a slot, then its free units of each tallied level.
pub(crate) type Tally = [u32; 1 + TALLIED_LEVELS];

#[inline(always)]
pub(super) fn suffices(have: Tally, wanted: Tally) -> bool {
    // Without a branch for each entry, it is one comparison of vectors.
    let short: Tally = std::array::from_fn(|index| wanted[index].saturating_sub(have[index]));
    short == Tally::default()
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn first_that_suffices(tallies: &[Tally], wanted: Tally) -> Option<usize> {
    tallies.iter().position(|&tally| suffices(tally, wanted))
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn last_that_lacks(tallies: &[Tally], wanted: Tally) -> Option<usize> {
    tallies.iter().rposition(|&tally| !suffices(tally, wanted))
}

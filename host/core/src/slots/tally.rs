//! How much is free in a slot, which rules out most windows before any bit is read.

use multiversion::multiversion;

use crate::Cluster;
use crate::cluster::{LevelId, Piece};
use crate::matching::{Counted, Demand};

const TALLIED_LEVELS: usize = 3;

/// The idle cells of a slot, then its free units of each tallied level.
pub(crate) type Tally = [u32; 1 + TALLIED_LEVELS];

/// The leaf levels whose free units each slot tallies, after its idle cells.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tallied([Option<LevelId>; TALLIED_LEVELS]);

impl Tallied {
    pub(super) fn first_of(levels: &[LevelId]) -> Self {
        Self(std::array::from_fn(|index| levels.get(index).copied()))
    }

    pub(super) fn levels(self) -> impl Iterator<Item = LevelId> {
        self.0.into_iter().flatten()
    }

    pub(super) fn has(self, counted: Counted) -> bool {
        match counted {
            Counted::IdleCells => true,
            Counted::Units(level) => self.levels().any(|its| its == level),
        }
    }

    /// The least that any match takes.
    #[inline]
    pub(super) fn of_demand(self, demand: &Demand) -> Tally {
        self.tally(demand.idle_cells, |level| demand.fewest_units[level.index()])
    }

    #[inline]
    pub(super) fn of_piece(self, cluster: &Cluster, piece: &Piece) -> Tally {
        let idle_cells = if let Piece::Whole(cells) = piece { cells.len() } else { 0 };
        self.tally(idle_cells, |level| cluster.count_in(piece, level))
    }

    #[inline]
    fn tally(self, idle_cells: u32, units: impl Fn(LevelId) -> u32) -> Tally {
        let [first, second, third] = self.0.map(|level| level.map_or(0, &units));
        [idle_cells, first, second, third]
    }
}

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

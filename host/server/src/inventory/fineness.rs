//! How many units stand for a node's amounts.
//!
//! A cluster is exact up to a billion units. Beyond that its largest amounts get coarser units. Booked
//! nodes keep theirs, so the numbers above a billion are kept for nodes that join a busy cluster.

use slotwise_core::{MIB_IN_GIB, STORAGE_MIB, UNITS_MAX};

/// The units that a cluster is laid out in while no booking is in the way.
const USUAL_UNITS: u64 = 1_000_000_000;
/// The units of each node that goes beyond those, which leaves room for 10,000 of them.
const LATE_UNITS: u64 = 100_000;
/// So many more nodes always have room, though ever less of it.
const SPARE_NODES: u64 = 1000;
/// With a multiple of this many units, halves, quarters and eighths of an amount are exact.
const EVEN: u64 = 8;

/// A node's levels, each with its amount.
pub(super) type Levels<'a> = Vec<(&'a str, u64)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fineness {
    /// All is exact but storage, which has units of so many MiB.
    Storage(u64),
    /// No level of a node has more units than this.
    AtMost(u64),
}

impl Fineness {
    const COARSEST: Self = Self::AtMost(1);

    /// From the finest down. Storage is the first to give way, since it is large and seldom scarce.
    fn ladder() -> impl Iterator<Item = Self> {
        let storage = (0..=MIB_IN_GIB.ilog2()).map(|power| Self::Storage(1 << power));
        storage.chain((0..30).rev().map(|power| Self::AtMost(1 << power)))
    }

    /// One for each of the `new` nodes, which are among `all` and follow `kept` units.
    pub(super) fn of(all: &[Levels<'_>], new: &[Levels<'_>], kept: u64) -> Vec<Self> {
        // This does not depend on the bookings, so it does not change with them.
        let usual = Self::ladder().find(|it| it.fits(all, USUAL_UNITS)).unwrap_or(Self::COARSEST);
        if usual.fits(new, USUAL_UNITS.saturating_sub(kept)) {
            return vec![usual; new.len()];
        }
        let room = UNITS_MAX.saturating_sub(kept) / (new.len() as u64 + SPARE_NODES);
        let each = (0..16).map(|halvings| LATE_UNITS >> halvings).find(|&each| each <= room);
        let each = each.unwrap_or(0);
        let ladder = Vec::from_iter(
            Self::ladder().filter(|it| matches!(it, Self::AtMost(most) if *most <= each)),
        );
        let late = |node| {
            let fitting = ladder.iter().find(|it| it.fits(std::slice::from_ref(node), each));
            fitting.copied().unwrap_or(Self::COARSEST)
        };
        new.iter().map(late).collect()
    }

    fn fits(self, nodes: &[Levels<'_>], room: u64) -> bool {
        let mut levels = nodes.iter().flatten();
        let left = levels
            .try_fold(room, |room, &(level, amount)| room.checked_sub(self.units(level, amount)));
        left.is_some()
    }

    pub(super) fn units(self, level: &str, amount: u64) -> u64 {
        let worth = match self {
            Self::Storage(mib) if level == STORAGE_MIB => mib,
            Self::Storage(_) => 1,
            Self::AtMost(most) => round_number(level, amount.div_ceil(most)),
        };
        match amount / worth {
            units if worth == 1 || units < EVEN => units.max(1),
            units => units - units % EVEN,
        }
    }
}

/// The next number from `least` that the usual requests of a level divide by.
fn round_number(level: &str, least: u64) -> u64 {
    let decimal = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000].into_iter().find(|&it| it >= least);
    decimal
        .filter(|_| level == "millicore")
        .unwrap_or(least.checked_next_power_of_two().unwrap_or(least))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_too_large_gets_coarser_units() {
        let worths = |node: &[(&str, u64)], count: usize, kept: u64| {
            let nodes = vec![node.to_vec(); count];
            let fineness = Fineness::of(&nodes, &nodes, kept)[0];
            Vec::from_iter(node.iter().map(|&(level, it)| it / fineness.units(level, it)))
        };
        let large = [("millicore", 192_000), ("memory_mib", 1 << 21), (STORAGE_MIB, 1 << 22)];
        assert_eq!(worths(&large, 100, 0), [1, 1, 1]);
        assert_eq!(worths(&large, 435, 0), [1, 1, 512]);
        assert_eq!(worths(&large, 440, 0), [1, 4, 8]);
        assert_eq!(worths(&large, 10_000, 0), [10, 64, 128]);
        assert_eq!(worths(&large, 10_000, USUAL_UNITS), [10, 64, 128]);
        assert_eq!(worths(&[("memory_mib", 1 << 21), ("bandwidth", 1 << 32)], 2, 0), [1, 16]);
    }
}

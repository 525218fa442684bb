//! Units that each stand for more than one of what their level measures.

/// The shares of a whole that come out exactly, if its units divide by this.
const SHARES: u128 = 8;

/// An amount, such as a node's MiB, and the number of units that stand for it.
///
/// Units are never worth more than their share of the amount, so holders of different units never
/// have more than the amount between them. The conversions are marked cold, to keep them out of the
/// matcher's loops on the many clusters that are exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scale {
    amount: u64,
    units: u32,
}

impl Scale {
    /// There is at least one unit, and none is worth less than one.
    pub fn new(amount: u64, units: u32) -> Self {
        let units = units.max(1);
        Self { amount: amount.max(units.into()), units }
    }

    /// What so many of the units are worth. Each counts as the same whole number, so that a round
    /// request stays round. What that leaves over goes with each full eighth of the units.
    #[cold]
    pub fn worth(self, units: u32) -> u64 {
        let shares = u128::from(units) * SHARES / u128::from(self.units);
        let by_shares = (u128::from(self.amount) * shares / SHARES) as u64;
        by_shares.max(u64::from(units) * self.least_worth())
    }

    /// The fewest units that are worth `amount`, or all of them if even those are not.
    #[cold]
    pub fn units_for(self, amount: u64) -> u32 {
        let shares = (u128::from(amount.min(self.amount)) * SHARES).div_ceil(self.amount.into());
        let by_shares = (shares * u128::from(self.units)).div_ceil(SHARES) as u64;
        by_shares.min(amount.div_ceil(self.least_worth())) as u32
    }

    fn least_worth(self) -> u64 {
        self.amount / u64::from(self.units)
    }

    /// One more unit never adds more than this.
    pub(super) fn longest_step(self) -> u64 {
        self.least_worth() + self.amount % u64::from(self.units)
    }

    /// No units are worth more than this each.
    pub(super) fn most_worth(self) -> u64 {
        self.amount.div_ceil(self.units.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_cover_what_is_asked_and_never_more_than_their_share() {
        for (amount, units) in [(1000, 8), (1021, 16), (77, 5), (64, 64), (9, 1)] {
            let scale = Scale::new(amount, units);
            for asked in 1..=amount {
                let given = scale.units_for(asked);
                assert!(scale.worth(given - 1) < asked && asked <= scale.worth(given));
                assert!(scale.worth(given) * u64::from(units) <= amount * u64::from(given));
            }
        }
    }

    #[test]
    fn round_requests_and_eighths_are_exact() {
        let scale = Scale::new(2_063_944, 32_248);
        for asked in [64, 1024, 65_536, 2_063_944 / 8, 2_063_944 / 2, 2_063_944] {
            assert_eq!(scale.worth(scale.units_for(asked)), asked);
        }
        assert_eq!(scale.units_for(2_063_944 / 8), 32_248 / 8);
        assert_eq!(Scale::new(u64::MAX, 8).worth(8), u64::MAX);
    }
}

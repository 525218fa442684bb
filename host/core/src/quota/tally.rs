//! What the jobs that one rule adds up hold over time, and whether another fits beside them.

use std::sync::Arc;

use super::counter::Counter;
use super::{Breach, Measure, Rule};
use crate::matching::Demand;
use crate::tree::{Amounts, LEVELS_MAX};
use crate::{State, Time, UnitSet, Window};

/// What quotas measure of one booking.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub(crate) units: u64,
    /// Its whole walltime, and the guard.
    pub(crate) length: Time,
    /// Its units by level, as far as the queue tree limits them.
    pub(crate) amounts: Amounts,
    /// The same for the levels that quotas limit.
    pub(crate) levels: Amounts,
}

impl Size {
    pub(crate) fn of(state: &State, units: &UnitSet, length: Time) -> Self {
        let amounts = state.tree.has_limits.then(|| state.tree.amounts(&state.cluster, units));
        let (amounts, levels) = (amounts.unwrap_or_default(), state.quota_amounts(units));
        Self { units: state.cluster.amount(units), length, amounts, levels }
    }

    /// No match of the demand is smaller.
    pub(crate) fn least(state: &State, demand: &Demand, length: Time) -> Self {
        let units = demand.fewest_amounts.iter().copied().fold(0, u64::saturating_add).max(1);
        let cluster = &state.cluster;
        let fewest = |level: &str| Some(demand.fewest_amounts[cluster.find_level(level)?.index()]);
        let (amounts, levels) = (state.tree.least(cluster, demand), state.by_quota_level(fewest));
        Self { units, length, amounts, levels }
    }

    /// Its units, its jobs and its unit-seconds.
    fn totals(self) -> [i128; 3] {
        [self.units.into(), 1, i128::from(self.units) * i128::from(self.length)]
    }
}

impl State {
    /// How many of these units are of each level that quotas limit.
    pub(crate) fn quota_amounts(&self, units: &UnitSet) -> Amounts {
        if self.quota_levels.is_empty() {
            return Amounts::default();
        }
        let counts = self.cluster.amounts(units);
        self.by_quota_level(|level| counts.get(level).copied())
    }

    fn by_quota_level(&self, amount: impl Fn(&str) -> Option<u64>) -> Amounts {
        let mut amounts = Amounts::default();
        for (slot, level) in amounts.iter_mut().zip(&*self.quota_levels) {
            *slot = amount(level).unwrap_or(0);
        }
        amounts
    }
}

/// Which of a rule's limits is exceeded.
#[derive(Clone, Copy)]
pub(super) enum Excess {
    /// An index into [`Limits::totals`].
    Total(usize),
    /// An index into [`Limits::levels`].
    Level(usize),
}

/// A rule as it applies to some jobs.
#[derive(Debug)]
pub(super) struct Limits {
    rule: Arc<str>,
    totals: [Option<u64>; 3],
    /// Each level with its place in [`Size::levels`], and its limit.
    levels: Vec<(Arc<str>, usize, u64)>,
    /// Which tally has those jobs.
    pub(super) tally: usize,
}

impl Limits {
    /// `levels` are all those that quotas limit.
    pub(super) fn new(label: Arc<str>, rule: &Rule, levels: &[Arc<str>], tally: usize) -> Self {
        let limit = |(level, index): (&Arc<str>, usize)| {
            Some((Arc::clone(level), index, *rule.max.get(&**level)?))
        };
        Self {
            rule: label,
            totals: [rule.max_units, rule.max_jobs, rule.max_unit_seconds],
            levels: levels.iter().zip(0..).filter_map(limit).collect(),
            tally,
        }
    }

    /// What a booking exceeds even if nothing else is held.
    pub(super) fn exceeded_alone(&self, size: Size) -> Option<Excess> {
        self.of_totals([0; 3], size).or_else(|| self.of_levels(&[0; LEVELS_MAX], size))
    }

    pub(super) fn breach(&self, excess: Excess, is_alone: bool) -> Breach {
        let (measure, limit) = match excess {
            Excess::Total(index) => (
                [Measure::Units, Measure::Jobs, Measure::UnitSeconds][index].clone(),
                self.totals[index].unwrap_or(0),
            ),
            Excess::Level(index) => {
                let (level, _, most) = &self.levels[index];
                (Measure::UnitsOf(Arc::clone(level)), *most)
            }
        };
        Breach { rule: Arc::clone(&self.rule), measure, limit, is_alone }
    }

    fn of_totals(&self, held: [i128; 3], size: Size) -> Option<Excess> {
        let wanted = size.totals();
        let exceeds = |&index: &usize| {
            self.totals[index].is_some_and(|most| held[index] + wanted[index] > most.into())
        };
        (0..3).find(exceeds).map(Excess::Total)
    }

    /// Someone who is over a limit that was lowered may still run jobs that need none of that level.
    fn of_levels(&self, held: &[i128; LEVELS_MAX], size: Size) -> Option<Excess> {
        let exceeds = |&(_, index, most): &(_, usize, u64)| {
            size.levels[index] > 0 && held[index] + i128::from(size.levels[index]) > most.into()
        };
        self.levels.iter().position(exceeds).map(Excess::Level)
    }
}

/// The levels are counted apart, so that a site which limits none does not pay for them.
#[derive(Debug, Default)]
pub(super) struct Tally {
    totals: Counter<3>,
    levels: Counter<LEVELS_MAX>,
}

impl Tally {
    /// Counts a booking in, or with a `sign` of -1 out again.
    pub(super) fn add(&mut self, window: Window, size: Size, sign: i128) {
        self.totals.add(window, size.totals().map(|amount| sign * amount));
        if size.levels != Amounts::default() {
            self.levels.add(window, size.levels.map(|amount| sign * i128::from(amount)));
        }
    }

    /// For each stretch of time from `from` on, what a booking would exceed, and when it ends.
    pub(super) fn excesses(
        &self,
        limits: &Limits,
        size: Size,
        from: Time,
    ) -> impl Iterator<Item = (Option<Excess>, Time)> {
        let mut levels = self.levels.steps(from);
        // The totals count every booking, so they have a step wherever the levels do.
        let (mut of_levels, mut known_until) = (None, from);
        self.totals.steps(from).map(move |(held, until)| {
            while !limits.levels.is_empty() && known_until < until {
                let Some((held, end)) = levels.next() else { break };
                (of_levels, known_until) = (limits.of_levels(&held, size), end);
            }
            (limits.of_totals(held, size).or(of_levels), until)
        })
    }
}

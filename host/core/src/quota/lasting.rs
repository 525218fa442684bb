//! Finding the limit that some jobs exceed by themselves, whenever they would run.

use std::collections::BTreeMap;

use super::{Breach, Measure, Quotas, Rule, RuleSet};
use crate::{FOREVER, JobAttributes, Time, types};

const YEAR: Time = 366 * 86_400;

/// How far ahead a calendar is searched for a stretch of time that allows the jobs.
const HORIZON: Time = 3 * YEAR;

/// What some jobs of one account hold together.
#[derive(Clone, Debug, Default)]
pub struct Load<'a> {
    units: u128,
    by_level: BTreeMap<&'a str, u128>,
    jobs: u128,
    unit_seconds: u128,
    /// For how long they hold all of it.
    length: Time,
}

impl<'a> Load<'a> {
    /// That of one job, with so many units of each level. Its `length` includes the guard.
    pub fn of_job(counts: impl IntoIterator<Item = (&'a str, u64)>, length: Time) -> Self {
        let mut load = Self::default();
        load.add(counts, length, 1);
        load
    }

    /// Adds so many such jobs.
    pub(crate) fn add(
        &mut self,
        counts: impl IntoIterator<Item = (&'a str, u64)>,
        length: Time,
        jobs: u128,
    ) {
        let mut each = 0;
        for (level, count) in counts {
            each += u128::from(count);
            *self.by_level.entry(level).or_default() += u128::from(count) * jobs;
        }
        let units = each.max(1) * jobs;
        self.length = if self.jobs == 0 { length } else { self.length.min(length) };
        self.units += units;
        self.jobs += jobs;
        self.unit_seconds += units * u128::from(length.unsigned_abs());
    }
}

impl Quotas {
    /// A limit that keeps the load from ever starting after `from`, even with every node up.
    pub fn lasting_breach(
        &self,
        attributes: &JobAttributes,
        load: &Load<'_>,
        from: Time,
    ) -> Option<Breach> {
        if self.is_empty() || attributes.types.contains_key(types::NO_QUOTAS) {
            return None;
        }
        let sets = self.with_all_up.as_ref().unwrap_or(&self.rule_sets);
        let breaches = Vec::from_iter(sets.iter().map(|set| set.breach_alone(attributes, load)));
        if breaches.iter().all(Option::is_none) || breaches.iter().all(Option::is_some) {
            return breaches.into_iter().next()?;
        }
        // A calendar repeats, so what it allows for a year on end it is taken to allow for good.
        let (mut allowed_since, mut time, mut first) = (from, from, None);
        while time < (from + HORIZON).min(FOREVER) {
            let period = self.period(time);
            time = period.until;
            if let Some(Some(breach)) = breaches.get(period.rule_set) {
                first.get_or_insert(breach);
                allowed_since = time;
            } else if time - allowed_since >= load.length.min(YEAR) {
                return None;
            }
        }
        first.cloned()
    }
}

impl RuleSet {
    fn breach_alone(&self, attributes: &JobAttributes, load: &Load<'_>) -> Option<Breach> {
        self.rules_for(attributes).into_iter().find_map(|rule| self.breach_of(rule, load))
    }

    fn breach_of(&self, rule: &Rule, load: &Load<'_>) -> Option<Breach> {
        let limits = [
            (Measure::Units, rule.max_units, load.units),
            (Measure::Jobs, rule.max_jobs, load.jobs),
            (Measure::UnitSeconds, rule.max_unit_seconds, load.unit_seconds),
        ];
        let by_level = rule.max.iter().map(|(level, &most)| {
            let amount = load.by_level.get(level.as_str()).copied().unwrap_or(0);
            (Measure::UnitsOf(level.as_str().into()), Some(most), amount)
        });
        limits.into_iter().chain(by_level).find_map(|(measure, limit, amount)| {
            let limit = limit.filter(|&limit| amount > limit.into())?;
            Some(Breach { rule: self.label(rule), measure, limit, is_alone: true })
        })
    }
}

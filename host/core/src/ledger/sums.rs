//! What policies ask of the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{DAY, PayerKey, Totals, UNIT_SECONDS_MAX, USAGE_RETENTION, capped_sum, start_of_day};
use crate::resources::levels;
use crate::{JobState, MIB_IN_GIB, Part, STORAGE_MIB, Seconds, State, Symbol, Time, Window};

/// What a unit of each level is billed as.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Weights(pub Arc<BTreeMap<String, f64>>);

impl Weights {
    /// A level that is not listed weighs 1, unless it is a finer measure of one that is. Of
    /// storage, it is a GiB that weighs 1.
    pub fn of(&self, level: &str) -> f64 {
        let by_coarser = || {
            let (coarser, units) = levels::coarser(level)?;
            Some(self.0.get(coarser)? / f64::from(units))
        };
        // Pods ask for far more MiB of storage than of anything else, which would drown the rest.
        let usual = || if level == STORAGE_MIB { 1.0 / f64::from(MIB_IN_GIB) } else { 1.0 };
        self.0.get(level).copied().or_else(by_coarser).unwrap_or_else(usual)
    }
}

/// Which unit-seconds a sum is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    /// Those charged to this part.
    Part(Part),
    /// Those of all parts.
    Held,
    /// Those, and what running jobs have held so far.
    Accrued,
    /// The units times their walltime.
    Asked,
}

impl Quantity {
    #[inline]
    fn of(self, totals: &Totals) -> u64 {
        match self {
            Self::Part(Part::Used) => totals.used,
            Self::Part(Part::Preempted) => totals.preempted,
            Self::Part(Part::Placeholder) => totals.placeholder,
            Self::Held | Self::Accrued => totals.held(),
            Self::Asked => totals.asked,
        }
    }
}

/// How the units of each level count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Levels<'a> {
    /// All count the same.
    Alike,
    /// By the site's [`Weights`].
    Weighted,
    /// Those of this level count, and no others.
    Only(&'a str),
}

/// Which names tell sums apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Grouping {
    pub user: bool,
    pub project: bool,
    pub queue: bool,
}

/// What [`State::usage_sums`] is to sum.
#[derive(Clone, Copy, Debug)]
pub struct SumQuery<'a> {
    /// Which unit-seconds.
    pub quantity: Quantity,
    /// What there is a sum for.
    pub by: Grouping,
    /// How levels count.
    pub levels: Levels<'a>,
    /// A day counts whole if any of it is both in here and within the [`USAGE_RETENTION`].
    pub window: Window,
    /// Today counts in full, and an earlier day by its age in whole days.
    pub half_life: Option<Seconds>,
    /// If none, all queues count.
    pub queues: Option<&'a BTreeSet<Symbol>>,
}

/// The unit-seconds of one group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sum {
    /// Its user, project and queue, as far as the [`Grouping`] has them.
    pub names: [Option<Symbol>; 3],
    /// Never 0.
    pub unit_seconds: u64,
}

/// What each day's usage still counts for.
struct Decay {
    today: Time,
    /// By age in days. Empty if nothing decays.
    factors: Vec<f64>,
}

impl Decay {
    fn new(half_life: Option<Seconds>, now: Time) -> Self {
        let factors = half_life.map_or_else(Vec::new, |half_life| {
            let daily = (-DAY as f64 / f64::from(half_life)).exp2();
            let factors = std::iter::successors(Some(1.0), |factor| Some(factor * daily));
            factors.take((USAGE_RETENTION / DAY) as usize + 1).collect()
        });
        Self { today: start_of_day(now), factors }
    }

    /// The sum of some days' amounts, times `weight`. It is rounded here, so that the sums of
    /// several payers and levels do not depend on the order of their symbols.
    fn sum(&self, days: impl Iterator<Item = (Time, u64)>, weight: f64) -> u64 {
        let sum = if self.factors.is_empty() {
            let sum = days.map(|(_, amount)| amount).fold(0, capped_sum);
            if weight == 1.0 {
                return sum;
            }
            sum as f64
        } else {
            let factor = |day: Time| self.factors[((self.today - day) / DAY).max(0) as usize];
            days.map(|(day, amount)| amount.cast_signed() as f64 * factor(day)).sum()
        };
        ((sum * weight).round() as u64).min(UNIT_SECONDS_MAX)
    }
}

impl State {
    /// The sums, in the order of their symbols. It costs a step for each payer, level and day, and
    /// for each running job if those count.
    pub fn usage_sums(&self, query: &SumQuery<'_>) -> Vec<Sum> {
        let window = query.window.since(self.now - USAGE_RETENTION);
        if window.is_empty() {
            return Vec::new();
        }
        let (first_day, decay) =
            (start_of_day(window.start), Decay::new(query.half_life, self.now));
        let is_chosen = |queue: Symbol| query.queues.is_none_or(|queues| queues.contains(&queue));
        let mut sums = Vec::new();
        let mut add = |PayerKey { user, project, queue }, unit_seconds| {
            let by = query.by;
            let names =
                [by.user.then_some(user), by.project.then_some(project), by.queue.then_some(queue)];
            match sums.last_mut() {
                Some(Sum { names: last, unit_seconds: sum }) if *last == names => {
                    *sum = capped_sum(*sum, unit_seconds);
                }
                _ => sums.extend((unit_seconds > 0).then_some(Sum { names, unit_seconds })),
            }
        };
        for (&(payer, level), days) in self.ledger.rows.iter() {
            let days = &days[..days.partition_point(|&(day, _)| day < window.end)];
            let days = &days[days.partition_point(|&(day, _)| day < first_day)..];
            if !days.is_empty() && is_chosen(payer.queue) {
                let amounts = days.iter().map(|(day, totals)| (*day, query.quantity.of(totals)));
                add(
                    payer,
                    decay.sum(amounts, self.weight(query.levels, self.name_in_ledger(level))),
                );
            }
        }
        for job in self.booked().take_while(|_| query.quantity == Quantity::Accrued) {
            let (entry, JobState::Running(booking)) = (&self.entries[&job.id], &job.state) else {
                continue;
            };
            if entry.role().inner.is_some() || !is_chosen(entry.queue) {
                continue;
            }
            let counts = self.cluster.amounts(&booking.units).into_iter();
            let units =
                counts.map(|(level, count)| self.weight(query.levels, level) * count as f64);
            let days = (start_of_day(booking.start).max(first_day)..window.end.min(self.now))
                .step_by(DAY as usize)
                .map(|day| {
                    (day, ((day + DAY).min(self.now) - day.max(booking.start)).max(0) as u64)
                });
            let payer = PayerKey { user: entry.user, project: entry.project, queue: entry.queue };
            add(payer, decay.sum(days, units.sum()));
        }
        merged(sums)
    }

    fn weight(&self, levels: Levels<'_>, level: &str) -> f64 {
        match levels {
            Levels::Alike => 1.0,
            Levels::Weighted => self.ledger.weights.of(level),
            Levels::Only(only) => u8::from(only == level).into(),
        }
    }
}

fn merged(mut sums: Vec<Sum>) -> Vec<Sum> {
    sums.sort_by_key(|sum| sum.names);
    sums.dedup_by(|next, kept| {
        let is_same = next.names == kept.names;
        if is_same {
            kept.unit_seconds = capped_sum(kept.unit_seconds, next.unit_seconds);
        }
        is_same
    });
    sums
}

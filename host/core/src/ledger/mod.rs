//! The ledger of usage.
//!
//! Whenever units leave a job, a [`Charge`] goes to the driver. The core keeps only each
//! payer's totals by level and day, so neither its memory nor a query follows the number of jobs.

mod charge;
mod sums;
#[cfg(test)]
mod tests;
mod zones;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use charge::{Charge, Holding, Part};
pub use sums::{Grouping, Levels, Quantity, Sum, SumQuery, Weights};
pub use zones::INSTANCE_TYPE;
pub(crate) use zones::Zones;

use crate::{Policies, Queue, State, Symbol, Time};

const DAY: Time = 86_400;

/// How far back policies can see usage.
pub const USAGE_RETENTION: Time = 366 * DAY;

/// Totals stop here, which is the largest integer that files and databases hold.
const UNIT_SECONDS_MAX: u64 = i64::MAX as u64;

/// Whom usage is charged to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Payer {
    pub user: Arc<str>,
    pub project: Arc<str>,
    pub queue: Arc<str>,
}

/// Unit-seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Charged as [`Part::Used`].
    pub used: u64,
    /// Charged as [`Part::Preempted`].
    pub preempted: u64,
    /// Charged as [`Part::Placeholder`].
    pub placeholder: u64,
    /// The units times their walltime.
    pub asked: u64,
}

impl Totals {
    /// The three parts together.
    pub fn held(&self) -> u64 {
        capped_sum(capped_sum(self.used, self.preempted), self.placeholder)
    }

    fn add(&mut self, other: &Self) {
        self.used = capped_sum(self.used, other.used);
        self.preempted = capped_sum(self.preempted, other.preempted);
        self.placeholder = capped_sum(self.placeholder, other.placeholder);
        self.asked = capped_sum(self.asked, other.asked);
    }
}

fn capped_sum(a: u64, b: u64) -> u64 {
    a.saturating_add(b).min(UNIT_SECONDS_MAX)
}

/// What a payer was charged for one level on one day.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Whose it is.
    pub payer: Payer,
    /// Such as `core`. Empty if that is not known.
    pub level: Arc<str>,
    /// An instant of that day. Days begin at multiples of 86,400 seconds.
    pub day: Time,
    /// How much.
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct PayerKey {
    user: Symbol,
    project: Symbol,
    queue: Symbol,
}

/// Totals with the start of their day, oldest first. A charge copies only its own row.
type Days = Arc<Vec<(Time, Totals)>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    /// By payer and level. Shared with snapshots until the next charge.
    rows: Arc<BTreeMap<(PayerKey, Symbol), Days>>,
    /// The queues that were ever charged.
    queues: BTreeSet<Symbol>,
    newest_day: Option<Time>,
    /// [`Policies::queues`], as of the current cycle.
    listed_queues: BTreeMap<String, Queue>,
    pub(crate) zones: Zones,
    pub(crate) weights: Weights,
}

fn start_of_day(time: Time) -> Time {
    time - time.rem_euclid(DAY)
}

impl Ledger {
    fn add(&mut self, payer: PayerKey, level: Symbol, day: Time, totals: &Totals) {
        let rows = Arc::make_mut(&mut self.rows);
        if self.newest_day < Some(day) {
            self.newest_day = Some(day);
            rows.retain(|_, days| {
                let expired =
                    days.iter().take_while(|(old, _)| *old < day - USAGE_RETENTION).count();
                if expired > 0 {
                    Arc::make_mut(days).drain(..expired);
                }
                !days.is_empty()
            });
        }
        self.queues.insert(payer.queue);
        let days = Arc::make_mut(rows.entry((payer, level)).or_default());
        // Nearly all charges are for the last day or two, and a year's row is not in the cache.
        match days.iter().rposition(|&(its, _)| its <= day) {
            Some(index) if days[index].0 == day => days[index].1.add(totals),
            before => {
                let mut first = Totals::default();
                first.add(totals);
                days.insert(before.map_or(0, |index| index + 1), (day, first));
            }
        }
    }

    /// Notes which queues are ordered together.
    pub(crate) fn group_queues(&mut self, policies: &Policies) {
        if self.listed_queues != policies.queues {
            self.listed_queues.clone_from(&policies.queues);
        }
    }
}

impl State {
    /// All that the ledger holds, by payer, level and day.
    pub fn usage(&self) -> impl Iterator<Item = Usage> {
        self.ledger.rows.iter().flat_map(|(&(key, level), days)| {
            let (payer, level) = (self.payer(key), self.name_in_ledger(level));
            days.iter().map(move |&(day, totals)| Usage {
                payer: payer.clone(),
                level: Arc::clone(level),
                day,
                totals,
            })
        })
    }

    /// This queue, and the queues with usage that are ordered together with it.
    pub fn queue_group(&self, queue: Symbol) -> Vec<Symbol> {
        let settings = |queue| {
            Some(self.ledger.listed_queues.get(self.text(queue)?).copied().unwrap_or_default())
        };
        let others = self.ledger.queues.iter().copied().filter(|&other| other != queue);
        others.filter(|&other| settings(other) == settings(queue)).chain([queue]).collect()
    }

    pub(crate) fn recall_usage(&mut self, days: &[Usage]) {
        for Usage { payer, level, day, totals } in days {
            let [user, project, queue, level] = [&payer.user, &payer.project, &payer.queue, level]
                .map(|name| self.symbols.intern(name));
            self.ledger.add(PayerKey { user, project, queue }, level, start_of_day(*day), totals);
        }
    }

    fn payer(&self, PayerKey { user, project, queue }: PayerKey) -> Payer {
        let [user, project, queue] =
            [user, project, queue].map(|name| Arc::clone(self.name_in_ledger(name)));
        Payer { user, project, queue }
    }

    fn name_in_ledger(&self, name: Symbol) -> &Arc<str> {
        self.symbols.text(name).expect("the ledger's names are interned")
    }
}

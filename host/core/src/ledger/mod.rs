//! The ledger of usage.
//!
//! Whenever units leave a job, a [`Charge`] goes to the driver. The core keeps only each
//! account's totals by day, so neither its memory nor a query follows the number of jobs.

mod charge;
#[cfg(test)]
mod tests;
mod zones;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use charge::{Charge, Holding, Part};
pub use zones::INSTANCE_TYPE;
pub(crate) use zones::Zones;

use crate::{Policies, Queue, State, Symbol, Time, Window};

const DAY: Time = 86_400;

/// How far back policies can see usage.
pub const USAGE_RETENTION: Time = 366 * DAY;

/// Totals stop here, which is the largest integer that files and databases hold.
const UNIT_SECONDS_MAX: u64 = i64::MAX as u64;

/// Whom usage is charged to.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Account {
    pub user: Arc<str>,
    pub project: Arc<str>,
    pub queue: Arc<str>,
}

/// Unit-seconds, of all levels together.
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

/// What an account was charged for one day.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Usage {
    /// Whose it is.
    pub account: Account,
    /// An instant of that day. Days begin at multiples of 86,400 seconds.
    pub day: Time,
    /// How much.
    pub totals: Totals,
}

/// What usage can be grouped by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Grouping {
    User,
    Project,
    Queue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AccountKey {
    user: Symbol,
    project: Symbol,
    queue: Symbol,
}

/// Totals with the start of their day, oldest first.
type Days = Vec<(Time, Totals)>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Ledger {
    /// Shared with snapshots until the next charge.
    accounts: Arc<BTreeMap<AccountKey, Days>>,
    /// The queues that were ever charged.
    queues: BTreeSet<Symbol>,
    newest_day: Option<Time>,
    /// [`Policies::queues`], as of the current cycle.
    listed_queues: BTreeMap<String, Queue>,
    pub(crate) zones: Zones,
}

fn start_of_day(time: Time) -> Time {
    time - time.rem_euclid(DAY)
}

impl Ledger {
    fn add(&mut self, account: AccountKey, day: Time, totals: &Totals) {
        let accounts = Arc::make_mut(&mut self.accounts);
        if self.newest_day < Some(day) {
            self.newest_day = Some(day);
            accounts.retain(|_, days| {
                days.drain(..days.partition_point(|&(old, _)| old < day - USAGE_RETENTION));
                !days.is_empty()
            });
        }
        self.queues.insert(account.queue);
        let days = accounts.entry(account).or_default();
        let index = days.binary_search_by_key(&day, |&(day, _)| day).unwrap_or_else(|index| {
            days.insert(index, (day, Totals::default()));
            index
        });
        days[index].1.add(totals);
    }

    /// Notes which queues are ordered together.
    pub(crate) fn group_queues(&mut self, policies: &Policies) {
        if self.listed_queues != policies.queues {
            self.listed_queues.clone_from(&policies.queues);
        }
    }
}

impl State {
    /// The totals of each user, project or queue with usage in `queues`, or else in any queue.
    ///
    /// A day counts whole if any of it is both in `window` and within the [`USAGE_RETENTION`].
    pub fn usage_by(
        &self,
        grouping: Grouping,
        window: Window,
        queues: Option<&BTreeSet<Symbol>>,
    ) -> Vec<(Symbol, Totals)> {
        let window = window.since(self.now - USAGE_RETENTION);
        if window.is_empty() {
            return Vec::new();
        }
        let (first_day, mut sums) = (start_of_day(window.start), BTreeMap::<_, Totals>::new());
        for (account, days) in self.ledger.accounts.iter() {
            let days = &days[..days.partition_point(|&(day, _)| day < window.end)];
            let days = &days[days.partition_point(|&(day, _)| day < first_day)..];
            if days.is_empty() || queues.is_some_and(|queues| !queues.contains(&account.queue)) {
                continue;
            }
            let sum = sums
                .entry(match grouping {
                    Grouping::User => account.user,
                    Grouping::Project => account.project,
                    Grouping::Queue => account.queue,
                })
                .or_default();
            for (_, totals) in days {
                sum.add(totals);
            }
        }
        sums.into_iter().collect()
    }

    /// All that the ledger holds, by account and day.
    pub fn usage(&self) -> impl Iterator<Item = Usage> {
        self.ledger.accounts.iter().flat_map(|(&key, days)| {
            let account = self.account(key);
            days.iter().map(move |&(day, totals)| Usage { account: account.clone(), day, totals })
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

    pub(crate) fn recall_usage(&mut self, Usage { account, day, totals }: &Usage) {
        let [user, project, queue] =
            [&account.user, &account.project, &account.queue].map(|name| self.symbols.intern(name));
        self.ledger.add(AccountKey { user, project, queue }, start_of_day(*day), totals);
    }

    fn account(&self, AccountKey { user, project, queue }: AccountKey) -> Account {
        let [user, project, queue] = [user, project, queue]
            .map(|name| Arc::clone(self.symbols.text(name).expect("accounts are interned")));
        Account { user, project, queue }
    }
}

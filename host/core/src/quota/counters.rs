//! What one cycle's bookings count for against the quotas, over time.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::caps::Caps;
use super::tally::{Limits, Size, Tally};
use super::{Breach, Quotas, Rule, Selector, Trait};
use crate::jobs::role::types;
use crate::state::entry::Entry;
use crate::tree::BranchId;
use crate::{FOREVER, JobAttributes, State, Symbol, Time, Window};

/// A job that a calendar refuses by itself is given up on after this long and this many refusals.
const PATIENCE: (Time, u32) = (60 * 86_400, 64);

/// The jobs that one tally adds up: by trait, the value that they share, if any.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Peers {
    values: [Option<String>; 4],
    includes_besteffort: bool,
}

impl Peers {
    /// Those that a rule counts for a job that it covers.
    fn of(rule: &Rule, attributes: &JobAttributes, includes_besteffort: bool) -> Self {
        let values = Trait::ALL.map(|by| match rule.selector(by) {
            Selector::Together => None,
            Selector::Each => by.of(attributes).pop().map(Into::into),
            Selector::Named(name) => Some(name.clone()),
        });
        Self { values, includes_besteffort }
    }
}

/// Jobs that no quota can tell apart.
#[derive(Debug)]
struct Account {
    /// For each rule set, those of the rules that apply.
    limits: Vec<Vec<Limits>>,
    /// The most rules that apply in any set, but at least 1.
    layers: usize,
    /// The tallies that their bookings add to.
    counted_in: SmallVec<[usize; 2]>,
    /// The queues whose limits hold for them.
    queues: Vec<BranchId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AccountId(usize);

#[derive(Debug)]
pub(crate) struct Counters {
    quotas: Arc<Quotas>,
    levels: Arc<[Arc<str>]>,
    /// Besteffort jobs see each other's use, and so need tallies of their own.
    has_besteffort: bool,
    by_traits: HashMap<[Symbol; 4], AccountId>,
    accounts: Vec<Account>,
    by_peers: HashMap<Peers, usize>,
    tallies: Vec<Tally>,
    caps: Caps,
}

impl Counters {
    /// `None` if nothing is limited.
    pub(crate) fn of(state: &State) -> Option<Self> {
        state.has_limits().then(|| Self {
            quotas: Arc::clone(&state.quotas),
            levels: Arc::clone(&state.quota_levels),
            has_besteffort: state.indexes.live_besteffort() > 0,
            caps: Caps::new(Arc::clone(&state.tree)),
            by_traits: HashMap::default(),
            accounts: Vec::new(),
            by_peers: HashMap::default(),
            tallies: Vec::new(),
        })
    }

    /// The job's account, if any rule ever limits it.
    pub(crate) fn limited(&mut self, entry: &Entry) -> Option<AccountId> {
        let id = self.account(entry);
        let Account { limits, queues, .. } = &self.accounts[id.0];
        (limits.iter().any(|limits| !limits.is_empty()) || !queues.is_empty()).then_some(id)
    }

    /// Whether what one of the jobs holds leaves less room for the other.
    pub(crate) fn share_a_limit(&mut self, one: &Entry, other: &Entry) -> bool {
        let (one, other) = (self.account(one), self.account(other));
        let (one, other) = (&self.accounts[one.0], &self.accounts[other.0]);
        let hinders = |holder: &Account, waiter: &Account| {
            waiter.limits.iter().flatten().any(|limits| holder.counted_in.contains(&limits.tally))
        };
        hinders(one, other)
            || hinders(other, one)
            || one.queues.iter().any(|queue| other.queues.contains(queue))
    }

    /// Counts a booking in, or with a `sign` of -1 out again.
    pub(crate) fn count(
        &mut self,
        state: &State,
        entry: &Entry,
        (window, size): (Window, Size),
        sign: i128,
    ) {
        if window.is_empty() {
            return;
        }
        let id = self.account(entry);
        let Account { counted_in, queues, .. } = &self.accounts[id.0];
        for &tally in counted_in {
            self.tallies[tally].add(window, size, sign);
        }
        if !queues.is_empty() {
            let running = (window.start <= state.now).then(|| state.application(entry.job.id));
            self.caps.count(queues, running, (window, size), sign);
        }
    }

    /// The `max_running` that keeps a job of this account from being booked at all.
    pub(crate) fn crowding(
        &self,
        state: &State,
        account: AccountId,
        entry: &Entry,
    ) -> Option<Breach> {
        self.caps.crowding(state, &self.accounts[account.0].queues, entry.job.id)
    }

    /// The first start from `from` up to `latest` at which a booking keeps within the limits.
    pub(crate) fn next_start(
        &self,
        account: AccountId,
        size: Size,
        mut from: Time,
        latest: Time,
    ) -> Option<Time> {
        loop {
            let Account { layers, ref queues, .. } = self.accounts[account.0];
            let by_layer =
                |from, layer| self.next_start_by_rule(account, layer, size, from, latest);
            let start = by_layer(from, 0)?;
            from = self.caps.not_before(queues, size, (1..layers).try_fold(start, by_layer)?);
            if from == start {
                return Some(start);
            }
            if from > latest || from >= FOREVER {
                return None;
            }
        }
    }

    fn next_start_by_rule(
        &self,
        account: AccountId,
        layer: usize,
        size: Size,
        from: Time,
        latest: Time,
    ) -> Option<Time> {
        let (mut start, mut time, mut hopeless) = (from, from, (from, 0));
        while time < (start + size.length).min(FOREVER) {
            let period = self.quotas.period(time);
            let Some(limits) = self.limits(account, period.rule_set).get(layer) else {
                time = period.until;
                continue;
            };
            if limits.exceeded_alone(size).is_some() {
                start = period.until;
                time = period.until;
                hopeless.1 += 1;
                if start > latest
                    || start >= FOREVER
                    || (start - hopeless.0 > PATIENCE.0 && hopeless.1 > PATIENCE.1)
                {
                    return None;
                }
                continue;
            }
            for (excess, until) in self.tallies[limits.tally].excesses(limits, size, time) {
                time = until.min(period.until);
                if excess.is_some() {
                    start = time;
                    hopeless = (time, 0);
                }
                if start > latest {
                    return None;
                }
                if time == period.until || time >= start + size.length {
                    break;
                }
            }
        }
        Some(start).filter(|&start| start <= latest)
    }

    /// The first limit that a booking would exceed within `window`.
    pub(crate) fn breach(&self, account: AccountId, size: Size, window: Window) -> Option<Breach> {
        let by_queues = || self.caps.breach(&self.accounts[account.0].queues, size, window);
        self.breach_of_rules(account, size, window).or_else(by_queues)
    }

    /// As [`Self::breach`], but for the queues' `max`.
    pub(crate) fn breach_of_rules(
        &self,
        account: AccountId,
        size: Size,
        window: Window,
    ) -> Option<Breach> {
        let mut time = window.start;
        while time < window.end {
            let period = self.quotas.period(time);
            for limits in self.limits(account, period.rule_set) {
                let alone = limits.exceeded_alone(size);
                for (excess, until) in self.tallies[limits.tally].excesses(limits, size, time) {
                    if let Some(excess) = alone.or(excess) {
                        return Some(limits.breach(excess, alone.is_some()));
                    }
                    if until >= period.until.min(window.end) {
                        break;
                    }
                }
            }
            time = period.until;
        }
        None
    }

    fn limits(&self, account: AccountId, rule_set: usize) -> &[Limits] {
        self.accounts[account.0].limits.get(rule_set).map_or(&[], Vec::as_slice)
    }

    fn account(&mut self, entry: &Entry) -> AccountId {
        let traits = entry.account();
        if let Some(&known) = self.by_traits.get(&traits) {
            return known;
        }
        let (account, id) = (self.open(entry), AccountId(self.accounts.len()));
        self.accounts.push(account);
        self.by_traits.insert(traits, id);
        id
    }

    fn open(&mut self, entry: &Entry) -> Account {
        let (quotas, attributes, role) =
            (Arc::clone(&self.quotas), &*entry.job.attributes, entry.role());
        let is_exempt = attributes.types.contains_key(types::NO_QUOTAS);
        let limits = quotas.rule_sets.iter().map(|set| {
            let rules = set.rules_for(attributes).into_iter().filter(|_| !is_exempt);
            Vec::from_iter(rules.map(|rule| {
                let tally = self.tally(Peers::of(rule, attributes, role.is_besteffort));
                Limits::new(set.label(rule), rule, &self.levels, tally)
            }))
        });
        let limits = Vec::from_iter(limits);
        let layers = limits.iter().map(Vec::len).fold(1, usize::max);

        // A container is checked like any job, but then its inner jobs are what counts.
        let values = Trait::ALL.map(|by| by.of(attributes));
        let rules = quotas
            .rule_sets
            .iter()
            .flat_map(|set| &set.rules)
            .filter(|rule| role.container.is_none() && rule.speaks_of(&values));
        let seen_by = [(!role.is_besteffort).then_some(false), self.has_besteffort.then_some(true)];
        let mut counted_in = SmallVec::<[usize; 2]>::new();
        for rule in rules {
            for &besteffort in seen_by.iter().flatten() {
                counted_in.push(self.tally(Peers::of(rule, attributes, besteffort)));
            }
        }
        counted_in.sort_unstable();
        counted_in.dedup();
        Account { limits, layers, counted_in, queues: self.caps.over(entry) }
    }

    fn tally(&mut self, peers: Peers) -> usize {
        *self.by_peers.entry(peers).or_insert_with(|| {
            self.tallies.push(Tally::default());
            self.tallies.len() - 1
        })
    }
}

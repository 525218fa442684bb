//! The jobs that are known to break a policy, and the users who have too many of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::subject::{Subject, heaviest, queues_of};
use super::withheld::{Offence, Withheld};
use crate::{Backoff, Cause, Failure, JobId, Offender, State, Symbol, Time};

/// After this many tries a job is tried again only in cycles that run anyway, so that a replay ends.
const WAKE_UPS_MAX: u32 = 10;

/// A job or a user that is kept from the policy for now.
#[derive(Clone, Copy, Default)]
struct Ban {
    failures: u32,
    until: Time,
}

struct Known {
    offender: Offender,
    message: Arc<str>,
    ban: Ban,
}

#[derive(Default)]
pub(super) struct Offenders {
    /// By the whole job.
    jobs: BTreeMap<JobId, Known>,
    /// Each counts the user's costly searches.
    users: BTreeMap<Symbol, Ban>,
}

impl Offenders {
    pub(super) fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.users.is_empty()
    }

    /// Those of the items that the policy is not to be given now.
    pub(super) fn sift(&self, state: &State, items: &[impl Subject]) -> Withheld {
        let mut withheld = Withheld::default();
        if self.is_empty() {
            return withheld;
        }
        for (position, item) in items.iter().enumerate() {
            let (whole, lasts) = (item.whole(state), |ban: &Ban| state.now < ban.until);
            let known = self.jobs.get(&whole).filter(|known| lasts(&known.ban));
            let user = || self.users.get(&item.user(state)).copied().filter(lasts);
            let Some(ban) = known.map(|known| known.ban).or_else(user) else { continue };
            withheld.positions.push(position);
            let first = || (item.job(), known.map(|known| Arc::clone(&known.message)));
            withheld.jobs.entry(whole).or_insert_with(first);
            if ban.failures <= WAKE_UPS_MAX {
                withheld.retry_at =
                    Some(withheld.retry_at.map_or(ban.until, |it| it.min(ban.until)));
            }
        }
        withheld
    }

    /// For each job whose ban is over, the item to try it on: the one that failed, if that is there.
    pub(super) fn due<'a, I: Subject>(&self, state: &State, items: &'a [I]) -> Vec<&'a I> {
        let mut due = BTreeMap::new();
        if self.jobs.values().all(|known| state.now < known.ban.until) {
            return Vec::new();
        }
        for item in items {
            let whole = item.whole(state);
            if let Some(known) = self.jobs.get(&whole).filter(|it| it.ban.until <= state.now)
                && (!due.contains_key(&whole) || item.as_offender(state) == known.offender)
            {
                due.insert(whole, item);
            }
        }
        due.into_values().collect()
    }

    pub(super) fn release(&mut self, whole: JobId) {
        self.jobs.remove(&whole);
    }

    pub(super) fn prolong(&mut self, whole: JobId, now: Time, backoff: &Backoff) {
        if let Some(Known { ban, .. }) = self.jobs.get_mut(&whole) {
            ban.until = backoff.until(now, ban.failures).max(now + 1);
            ban.failures = ban.failures.saturating_add(1);
        }
    }

    /// Drops the jobs that have not come back, and the users who have given no more trouble.
    pub(super) fn forget_old(&mut self, now: Time, backoff: &Backoff) {
        let is_recent = |ban: &Ban| now <= ban.until + Time::from(backoff.longest);
        self.jobs.retain(|_, known| is_recent(&known.ban));
        self.users.retain(|_, ban| is_recent(ban));
    }

    /// Takes in what a search found. If it `was_cut` short, or if searches for hangs keep finding the
    /// jobs of one user, that user is barred: finding them one by one would hold up everybody.
    pub(super) fn add(
        &mut self,
        state: &State,
        (found, was_cut): (&[impl Subject], bool),
        failure: Failure,
        backoff: &Backoff,
    ) -> Offence {
        let message = Arc::<str>::from(&*failure.message);
        let offenders = Vec::from_iter(found.iter().map(|item| item.as_offender(state)));
        for offender in &offenders {
            let (message, ban) = (Arc::clone(&message), Ban::default());
            self.jobs.insert(offender.whole, Known { offender: offender.clone(), message, ban });
            self.prolong(offender.whole, state.now, backoff);
        }
        let costly = heaviest(state, found).filter(|_| was_cut || failure.cause == Cause::Timeout);
        let barred_user = costly
            .map(|(user, _)| user)
            .filter(|&user| self.strike(user, was_cut, state.now, backoff));
        Offence { failure, offenders, queues: queues_of(state, found), barred_user }
    }

    /// Returns whether the user is barred now, as one is `at_once` or after enough strikes.
    pub(super) fn strike(
        &mut self,
        user: Symbol,
        at_once: bool,
        now: Time,
        backoff: &Backoff,
    ) -> bool {
        let ban = self.users.entry(user).or_default();
        let least = if at_once { backoff.after_failures } else { 0 };
        ban.failures = ban.failures.saturating_add(1).max(least);
        let until = backoff.after(now, ban.failures);
        ban.until = until.map_or(now, |until| until.max(now + 1));
        until.is_some()
    }
}

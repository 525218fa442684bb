//! The first start at which a job both fits and keeps within its quotas.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::bookings::Bookings;
use super::view::View;
use crate::matching::Demand;
use crate::quota::{AccountId, Counters, Size};
use crate::state::entry::Entry;
use crate::{FOREVER, State, Time, UnitSet};

/// The quotas of one job.
#[derive(Clone, Copy)]
pub(super) struct Allowance<'a> {
    pub(super) counters: &'a Counters,
    pub(super) account: AccountId,
}

impl<'a> Allowance<'a> {
    /// `None` if nothing limits the job.
    #[inline]
    pub(super) fn of(counters: Option<&'a mut Counters>, entry: &Entry) -> Option<Self> {
        counters.and_then(|counters| Some(Self { account: counters.limited(entry)?, counters }))
    }

    /// Whether a `max_running` keeps the job from being booked at all.
    #[inline]
    pub(super) fn is_crowded(self, state: &State, entry: &Entry) -> bool {
        self.counters.crowding(state, self.account, entry).is_some()
    }

    fn next_start(self, size: Size, from: Time, latest: Time) -> Option<Time> {
        self.counters.next_start(self.account, size, from, latest)
    }
}

impl View {
    /// The first start in `starts` that works for `length`, and the lowest units then.
    #[inline]
    pub(super) fn earliest(
        &mut self,
        bookings: &Bookings,
        allowance: Option<Allowance<'_>>,
        (demand, length): (&Arc<Demand>, Time),
        starts: RangeInclusive<Time>,
    ) -> Option<(Time, UnitSet)> {
        if demand.competes && bookings.state.indexes.live_with_roles() > 0 {
            self.mark_every_edge(bookings);
        }
        let Some(allowance) = allowance else {
            return self.search.earliest(&self.slots, demand, length, starts);
        };
        let (from, latest) = starts.into_inner();
        let least = Size::least(&bookings.state, demand, length);
        let (mut start, mut units) = if latest == FOREVER && !demand.competes {
            self.resume(bookings, allowance, demand, least, from)?
        } else {
            self.first_of_least_size(allowance, demand, least, from, latest)?
        };
        // Only the lowest units are put to the quota. If they are too many, the next start is tried.
        let fewest = demand.fewest_amounts.iter().copied().fold(0, u64::saturating_add);
        while bookings.state.cluster.amount(&units) > fewest {
            self.mark_every_edge(bookings);
            let (size, edge) =
                (Size::of(&bookings.state, &units, length), self.slots.next_edge(start));
            match allowance.next_start(size, start, edge.unwrap_or(FOREVER)) {
                Some(allowed) if allowed == start => break,
                allowed => {
                    (start, units) = self.first_of_least_size(
                        allowance,
                        demand,
                        least,
                        allowed.or(edge)?,
                        latest,
                    )?;
                }
            }
        }
        Some((start, units))
    }

    /// The first of `starts` that further bookings could leave the demand, or give it. They can do the
    /// latter by taking the lowest units, which a quota refuses or which another part needs.
    pub(super) fn soonest(
        &mut self,
        state: &State,
        allowance: Option<Allowance<'_>>,
        (demand, length): (&Demand, Time),
        starts: RangeInclusive<Time>,
    ) -> Option<Time> {
        let (mut from, latest) = starts.into_inner();
        let Some(allowance) = allowance else {
            return match self.slots.counts_tell(demand, from) {
                true => self.slots.first_with_room(demand, from, latest),
                false => self.search.earliest_lenient(&self.slots, demand, length, from..=latest),
            };
        };
        let least = Size::least(state, demand, length);
        loop {
            let allowed = allowance.next_start(least, from, latest).filter(|&it| it < FOREVER)?;
            from = self.search.earliest_lenient(&self.slots, demand, length, allowed..=latest)?;
            if from == allowed {
                return Some(from);
            }
        }
    }

    /// [`Self::first_of_least_size`], skipping the starts that failed for easier jobs of the account.
    fn resume(
        &mut self,
        bookings: &Bookings,
        allowance: Allowance<'_>,
        demand: &Arc<Demand>,
        least: Size,
        from: Time,
    ) -> Option<(Time, UnitSet)> {
        let state = &bookings.state;
        let points = self.within_quota.entry(allowance.account).or_default();
        let point = points.find(demand, &state.cluster);
        let known = points.bound(point, least.length).max(state.now);
        let found = self.first_of_least_size(allowance, demand, least, known.max(from), FOREVER);
        if from <= known {
            let points = self.within_quota.entry(allowance.account).or_default();
            points.record(point, least.length, found.as_ref().map_or(FOREVER, |&(start, _)| start));
        }
        found
    }

    /// The first start at which the demand fits, and at which its smallest match would be allowed.
    fn first_of_least_size(
        &mut self,
        allowance: Allowance<'_>,
        demand: &Arc<Demand>,
        least: Size,
        from: Time,
        latest: Time,
    ) -> Option<(Time, UnitSet)> {
        let mut start =
            allowance.next_start(least, from, latest).filter(|&start| start < FOREVER)?;
        let mut bound = latest;
        loop {
            let (found, units) =
                self.search.earliest(&self.slots, demand, least.length, start..=bound)?;
            if found > start {
                start = allowance.next_start(least, found, latest)?;
            }
            if found == start {
                return Some((start, units));
            }
            // An open-ended search goes back to its own resume point, which is of no use twice.
            bound = latest.min(FOREVER - 1);
        }
    }
}

//! Finding room for a job and keeping its booking, for a policy and for the host alike.

use std::sync::Arc;

use super::bookings::{Bookings, Hold};
use super::fit::Allowance;
use super::readiness::Readiness;
use super::workspace::{Sight, Workspace};
use super::{HORIZON, Offer, refuse};
use crate::matching::{Demand, Matcher, Only};
use crate::quota::Size;
use crate::state::entry::Entry;
use crate::{Booking, Breach, Failure, JobId, Placement, State, Time, UnitSet, Window};

pub(super) struct Planner {
    pub(super) bookings: Bookings,
    pub(super) workspace: Box<Workspace>,
    pub(super) readiness: Readiness,
}

impl Planner {
    /// The offer that ends first, with its lowest units.
    #[inline]
    pub(super) fn earliest(
        &mut self,
        entry: &Entry,
        sight: Sight,
        from: Time,
        latest: Time,
    ) -> Option<(Offer, UnitSet)> {
        let from = self.readiness.of(entry, &self.bookings).ok()?.max(from);
        self.earliest_from(entry, sight, from, latest)
    }

    /// As [`Self::earliest`], but the units are chosen only if that is the way to tell that they fit.
    #[inline]
    pub(super) fn offer(
        &mut self,
        entry: &Entry,
        from: Time,
        latest: Time,
    ) -> Option<(Offer, Option<UnitSet>)> {
        let from = self.readiness.of(entry, &self.bookings).ok()?.max(from);
        if let [Ok(demand)] = &entry.demands[..]
            && from <= latest.min(HORIZON)
            && let Some(start) = self.start_by_counts(entry, demand, from, latest.min(HORIZON))
        {
            let (start, length) = (start?, self.bookings.state.length(entry, 0));
            return Some((Offer { start, end: start + length, alternative: 0 }, None));
        }
        let (offer, units) = self.earliest_from(entry, Sight::Usual, from, latest)?;
        Some((offer, Some(units)))
    }

    /// The first start, if there is one. The outer `None` means that counts of units do not tell.
    #[inline]
    fn start_by_counts(
        &mut self,
        entry: &Entry,
        demand: &Demand,
        from: Time,
        latest: Time,
    ) -> Option<Option<Time>> {
        // A policy that tries a booking often takes it back. Then the slots need never hold it.
        if entry.role.is_none()
            && demand.counts_units()
            && let Some((slots, last)) = self.workspace.view_but_for_last()
            && let Some(last) = self.bookings.hold(last).filter(|it| it.entry.role.is_none())
            && let Ok(other) = &last.entry.demands[last.booking.alternative as usize]
            && other.counts_units()
            && last.window.start <= from
            && slots.counts_tell(demand, from)
        {
            return Some(slots.first_with_room_beside(
                demand,
                (other, last.window.end),
                from,
                latest,
            ));
        }
        let (view, counters) = self.workspace.view(&self.bookings, entry.role(), Sight::Usual);
        (counters.is_none() && view.slots.counts_tell(demand, from))
            .then(|| view.slots.first_with_room(demand, from, latest))
    }

    /// As [`Self::earliest`], whatever the job depends on.
    #[inline]
    pub(super) fn earliest_from(
        &mut self,
        entry: &Entry,
        sight: Sight,
        from: Time,
        latest: Time,
    ) -> Option<(Offer, UnitSet)> {
        if from > latest.min(HORIZON) {
            return None;
        }
        let (view, counters) = self.workspace.view(&self.bookings, entry.role(), sight);
        let (allowance, state) = (Allowance::of(counters, entry), &self.bookings.state);
        if allowance.is_some_and(|it| it.is_crowded(state, entry)) {
            return None;
        }
        let mut best: Option<(Offer, UnitSet)> = None;
        for (alternative, demand) in (0..).zip(&entry.demands) {
            let (Ok(demand), length) = (demand, self.bookings.state.length(entry, alternative))
            else {
                continue;
            };
            if let Some((start, units)) =
                view.earliest(&self.bookings, allowance, (demand, length), from..=latest)
                && start <= HORIZON
                && best.as_ref().is_none_or(|(best, _)| start + length < best.end)
            {
                best = Some((Offer { start, end: start + length, alternative }, units));
            }
        }
        best
    }

    /// The lowest units that serve the demand in exactly this window.
    pub(super) fn lowest(
        &mut self,
        entry: &Entry,
        demand: &Arc<Demand>,
        window: Window,
    ) -> Result<UnitSet, Failure> {
        let (job, Window { start, end }) = (entry.job.id, window);
        let (view, _) = self.workspace.view(&self.bookings, entry.role(), Sight::Usual);
        let Some((_, units)) =
            view.search.earliest(&view.slots, demand, end - start, start..=start)
        else {
            return Err(refuse(format!(
                "booked job {job} at {start}, when it does not fit{}",
                whereabouts(entry)
            )));
        };
        self.check_quota(entry, &units, window).map(|()| units)
    }

    /// The demand and the window that an offer stands for, if the job may start then.
    pub(super) fn terms<'a>(
        &mut self,
        entry: &'a Entry,
        offer: Offer,
    ) -> Result<(&'a Arc<Demand>, Window), Failure> {
        let (job, Offer { start, alternative, .. }) = (entry.job.id, offer);
        let Some(Ok(demand)) = entry.demands.get(alternative as usize) else {
            return Err(refuse(format!(
                "booked alternative {alternative} of job {job}, which has no such one that can fit"
            )));
        };
        match self.readiness.of(entry, &self.bookings) {
            Err(on) => {
                Err(refuse(format!("booked job {job} before job {on}, which it depends on")))
            }
            Ok(ready) if start < ready => {
                Err(refuse(format!("booked job {job} at {start}; it cannot start before {ready}")))
            }
            Ok(_) if start > HORIZON => {
                Err(refuse(format!("booked job {job} at {start}, which is beyond any plan")))
            }
            Ok(_) => {
                Ok((demand, Window::lasting(start, self.bookings.state.length(entry, alternative))))
            }
        }
    }

    pub(super) fn check_on(
        &mut self,
        entry: &Entry,
        offer: Offer,
        units: &UnitSet,
    ) -> Result<(), Failure> {
        let (job, (demand, window)) = (entry.job.id, self.terms(entry, offer)?);
        let (view, _) = self.workspace.view(&self.bookings, entry.role(), Sight::Usual);
        if let Some(taken) = units.difference(&view.slots.free_among(units, window)).spans().first()
        {
            return Err(refuse(format!(
                "booked job {job} on unit {}, which is not free{} at {}",
                taken.start,
                whereabouts(entry),
                offer.start
            )));
        }
        let (cluster, mut picks) = (&self.bookings.state.cluster, Vec::new());
        let is_served = Matcher::new(cluster, &Only::new(cluster, demand, units), &mut picks)
            .without_halving()
            .serve(demand);
        if !is_served || picks.into_iter().collect::<UnitSet>() != *units {
            return Err(refuse(format!(
                "booked job {job} on {} units that are not what it asks for",
                units.len()
            )));
        }
        self.check_quota(entry, units, window)
    }

    fn check_quota(
        &mut self,
        entry: &Entry,
        units: &UnitSet,
        window: Window,
    ) -> Result<(), Failure> {
        self.breach(entry, units, window).map_or(Ok(()), |breach| {
            Err(refuse(format!(
                "booked job {} at {}, which exceeds {breach}",
                entry.job.id, window.start
            )))
        })
    }

    /// The first limit that the job would exceed by holding these units for the window.
    pub(super) fn breach(
        &mut self,
        entry: &Entry,
        units: &UnitSet,
        window: Window,
    ) -> Option<Breach> {
        let counters = self.workspace.counters(&self.bookings)?;
        let (account, state) = (counters.limited(entry)?, &self.bookings.state);
        let size = Size::of(state, units, window.end - window.start);
        counters.breach(account, size, window).or_else(|| counters.crowding(state, account, entry))
    }

    /// An inner job that is booked on units that only this container gives it.
    pub(super) fn inner_job(&mut self, container: JobId) -> Option<JobId> {
        let hold = self.bookings.hold(container)?;
        let inside =
            self.workspace.inside(&self.bookings, hold.entry.role().container.as_ref()?)?;
        let holds = |jobs: &[JobId]| {
            jobs.iter().filter_map(|&job| self.bookings.hold(job)).collect::<Vec<_>>()
        };
        let others = holds(&inside.containers);
        let is_inside = |inner: &Hold<'_>| {
            let shared = Window {
                start: inner.window.start,
                end: inner.window.end.min(hold.bare_window().end),
            }
            .since(hold.window.start);
            let covers = |other: &&Hold<'_>| {
                let room = other.bare_window();
                other.entry.job.id != container
                    && room.start <= shared.start
                    && shared.end <= room.end
            };
            let units = inner.booking.units.intersection(&hold.booking.units);
            let units = others
                .iter()
                .filter(covers)
                .fold(units, |units, other| units.difference(&other.booking.units));
            !shared.is_empty() && !units.is_empty()
        };
        holds(&inside.planned).into_iter().find(is_inside).map(|inner| inner.entry.job.id)
    }

    pub(super) fn place(
        &mut self,
        entry: &Entry,
        Offer { start, alternative, .. }: Offer,
        units: UnitSet,
    ) {
        let walltime = entry.walltime(alternative);
        let booking = Booking { start, walltime, units, alternative };
        self.workspace.add(&self.bookings, Hold::planned(&self.bookings.state, entry, &booking));
        self.readiness.on_booked(entry);
        self.bookings.push(Placement { job: entry.job.id, booking });
    }

    pub(super) fn remove(&mut self, state: &State, position: usize) {
        let Placement { job, booking } = self.bookings.remove(position);
        let hold = Hold::planned(state, &state.entries[&job], &booking);
        self.readiness.on_unbooked(hold.entry);
        self.workspace.remove(&self.bookings, hold, position);
    }
}

fn whereabouts(entry: &Entry) -> &'static str {
    if entry.role().inner.is_some() { " in its container" } else { "" }
}

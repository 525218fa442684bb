//! The slot set as a `place` policy sees it. Every booking is checked here.

mod base;
mod bookings;
mod fit;
mod host;
mod offered;
mod planner;
mod positions;
mod processes;
mod readiness;
mod selection;
mod soonest;
mod startable;
mod view;
mod workspace;

use std::sync::Arc;

pub(crate) use host::Call;
pub(crate) use offered::Offered;
pub(crate) use selection::Selection;
pub(crate) use workspace::Workspace;

use crate::jobs::role::Role;
use crate::state::entry::Entry;
use crate::{Cause, FOREVER, Failure, JobId, State, Time, UnitSet, Window};
use planner::Planner;
use workspace::Sight;

/// Policies may not book later than this, so that no sum of times can overflow.
const HORIZON: Time = 1 << 52;

/// A time at which a job fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer {
    /// When it would start.
    pub start: Time,
    /// When its units would be free again, the guard included.
    pub end: Time,
    /// Which of its alternatives would run.
    pub alternative: u32,
}

/// One cycle's bookings. Any error from a method fails the policy's whole call.
pub struct Board {
    state: Arc<State>,
    is_forecast: bool,
    planner: Planner,
    /// Which jobs the current call is for.
    call: Call,
    /// Those jobs, in their order.
    jobs: Offered,
    /// The jobs of the groups that are still to be planned, the next one last.
    later: Vec<Offered>,
    /// How many placements were made before the current call.
    settled: usize,
    selection: Option<Selection>,
    /// The last offer whose units are known, for as long as nothing changes.
    last_offer: Option<(JobId, Offer, UnitSet)>,
}

fn refuse(message: String) -> Failure {
    Failure::new(Cause::Refused, message)
}

fn latest(not_after: Option<Time>) -> Time {
    not_after.map_or(FOREVER, |latest| latest.min(HORIZON))
}

impl Board {
    /// Whether bookings for later matter: someone will read the plan, they may decide which of several
    /// gangs has its turn, a job of a lower queue could take their units now, or they may change what
    /// starts.
    pub fn is_forecast(&mut self) -> bool {
        let (state, booked) = (&self.state, &self.planner.bookings.placements[self.settled..]);
        let has_placeholder =
            || booked.iter().any(|it| state.entries[&it.job].job.is_placeholder());
        self.is_forecast
            || (state.gangs.len() > 1 && has_placeholder())
            || self.may_change_a_start()
            || self.later.iter().any(|jobs| self.planner.has_startable(state, jobs))
    }

    /// Whether a booking for later could change who starts or where, even if no waiting job fits now.
    fn may_change_a_start(&self) -> bool {
        self.may_move_a_start() || self.may_prolong_a_container()
    }

    /// Whether a job is to start where a besteffort job runs. It then gets other units if any are free.
    fn may_move_a_start(&self) -> bool {
        let (state, placements) = (&self.state, &self.planner.bookings.placements);
        if state.indexes.live_besteffort() == 0 || placements.is_empty() {
            return false;
        }
        let running = state.running_with_roles().filter(|(entry, _)| entry.is_besteffort());
        let held = UnitSet::from_iter(running.flat_map(|(_, units)| units.spans()).copied());
        placements
            .iter()
            .any(|it| it.booking.start <= state.now && held.overlaps(&it.booking.units))
    }

    /// Whether a container could be booked to follow one that runs or starts. That lets a longer inner
    /// job start now.
    fn may_prolong_a_container(&self) -> bool {
        let (state, placements) = (&self.state, &self.planner.bookings.placements);
        let running = || state.running_with_roles().map(|(entry, _)| entry);
        let due = placements.iter().filter(|it| it.booking.start <= state.now);
        let starting = due.map(|it| &state.entries[&it.job]);
        state.indexes.has_waiting_container_and_inner()
            && running().chain(starting).any(|entry| entry.role().container.is_some())
    }

    /// The offer that ends first, among those that start within the bounds.
    pub fn earliest(
        &mut self,
        job: JobId,
        not_before: Time,
        not_after: Option<Time>,
    ) -> Result<Option<Offer>, Failure> {
        let entry = self.call.unbooked(&self.state, &self.planner.bookings, job)?;
        let found = self.planner.offer(entry, not_before, latest(not_after));
        let Some((offer, units)) = found else { return Ok(None) };
        self.last_offer = units.map(|units| (job, offer, units));
        Ok(Some(offer))
    }

    /// Books an offer, on units chosen by the `select` policy.
    pub fn book(&mut self, job: JobId, offer: Offer) -> Result<(), Failure> {
        let entry = self.call.unbooked(&self.state, &self.planner.bookings, job)?;
        let planner = &mut self.planner;
        let (demand, window) = planner.terms(entry, offer)?;
        let mut units = match self.last_offer.take() {
            Some((offered_to, offered, units)) if (offered_to, offered) == (job, offer) => units,
            _ => planner.lowest(entry, demand, window)?,
        };

        if let Some(selection) = &mut self.selection {
            let (view, _) = planner.workspace.view(&planner.bookings, entry.role(), Sight::Usual);
            let chosen =
                selection.choose(&self.state, job, demand, window, &view.slots, &mut view.search);
            if let Some(chosen) = chosen {
                // Other nodes may be larger ones, which the quota has no room for.
                match planner.breach(entry, &chosen, window) {
                    None => units = chosen,
                    Some(breach) => selection.overrule(job, breach),
                }
            }
        }
        planner.place(entry, offer, units);
        Ok(())
    }

    /// Books the [earliest](Self::earliest) offer, if there is one.
    pub fn book_earliest(
        &mut self,
        job: JobId,
        not_before: Time,
        not_after: Option<Time>,
    ) -> Result<Option<Offer>, Failure> {
        if self.selection.is_some() {
            let offer = self.earliest(job, not_before, not_after)?;
            return offer.map(|offer| self.book(job, offer).map(|()| offer)).transpose();
        }
        // The host found these units itself, so there is nothing of the policy's to check.
        let entry = self.call.unbooked(&self.state, &self.planner.bookings, job)?;
        let is_asked_for = |&(offered_to, Offer { start, .. }, _): &(JobId, Offer, UnitSet)| {
            (offered_to, start, Some(start)) == (job, not_before, not_after)
        };
        let offered =
            self.last_offer.take().filter(is_asked_for).map(|(_, offer, units)| (offer, units));
        let found = offered
            .or_else(|| self.planner.earliest(entry, Sight::Usual, not_before, latest(not_after)));
        Ok(found.map(|(offer, units)| {
            self.planner.place(entry, offer, units);
            offer
        }))
    }

    /// Books an offer on exactly these units.
    pub fn book_on(&mut self, job: JobId, offer: Offer, units: UnitSet) -> Result<(), Failure> {
        let entry = self.call.unbooked(&self.state, &self.planner.bookings, job)?;
        self.planner.check_on(entry, offer, &units)?;
        self.planner.place(entry, offer, units);
        self.last_offer = None;
        Ok(())
    }

    /// Whether [`Self::book_on`] would accept these units.
    pub fn fits_on(&mut self, job: JobId, offer: Offer, units: &UnitSet) -> Result<bool, Failure> {
        let entry = self.call.unbooked(&self.state, &self.planner.bookings, job)?;
        Ok(self.planner.check_on(entry, offer, units).is_ok())
    }

    /// Takes back a booking of this call, unless another job is planned behind it or inside it.
    pub fn unbook(&mut self, job: JobId) -> Result<(), Failure> {
        let planner = &mut self.planner;
        let Some(position) =
            planner.bookings.position(job).filter(|&position| position >= self.settled)
        else {
            return Err(refuse(format!(
                "unbooked job {job}, which it had not booked in this call"
            )));
        };
        if planner.readiness.is_relied_on(job, &self.state) {
            return Err(refuse(format!(
                "unbooked job {job} while a job that depends on it was booked"
            )));
        }
        if let Some(inner) = planner.inner_job(job) {
            return Err(refuse(format!(
                "unbooked the container {job} while job {inner} was booked in it"
            )));
        }
        planner.remove(&self.state, position);
        if let Some(selection) = &mut self.selection {
            selection.on_unbooked(job);
        }
        self.last_offer = None;
        Ok(())
    }

    /// The units that are free throughout the window: for a job of this call, or else for one with
    /// no types.
    pub fn free(&mut self, job: Option<JobId>, window: Window) -> Result<UnitSet, Failure> {
        let entry = job.map(|job| self.call.unbooked(&self.state, &self.planner.bookings, job));
        let role = entry.transpose()?.map_or(Role::plain(), Entry::role);
        let window =
            Window { start: window.start, end: window.end.min(HORIZON) }.since(self.state.now);
        if window.is_empty() {
            return Ok(UnitSet::default());
        }
        let (view, _) = self.planner.workspace.view(&self.planner.bookings, role, Sight::Usual);
        Ok(view.slots.free(window))
    }
}

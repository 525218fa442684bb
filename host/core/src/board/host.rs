//! The cycle's side of the board: lending it to policies, the host's own bookings, and reasons.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bookings::Bookings;
use super::offered::not_given;
use super::planner::Planner;
use super::readiness::Readiness;
use super::workspace::Sight;
use super::{Board, Offer, Offered, Selection, Workspace, refuse};
use crate::quota::Size;
use crate::state::entry::Entry;
use crate::{
    Breach, FOREVER, Failure, JobId, JobState, Placement, Reason, State, Symbol, Time, UnitSet,
    Unreserved, Window,
};

/// The jobs that one call of a `place` policy is for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Call {
    pub(crate) queues: SmallVec<[Symbol; 4]>,
    pub(crate) is_besteffort: bool,
}

impl Call {
    /// The job, if this call may book it.
    pub(super) fn unbooked<'a>(
        &self,
        state: &'a State,
        bookings: &Bookings,
        job: JobId,
    ) -> Result<&'a Entry, Failure> {
        let is_in_call = |entry: &&Entry| {
            entry.job.state == JobState::Waiting
                && self.queues.contains(&entry.queue)
                && entry.is_besteffort() == self.is_besteffort
                && !entry.is_reservation
                && entry.elastic.is_none()
                && !state.is_backing_off(job)
                && state.deferral(entry).is_none()
                && state.gathering(entry).is_none()
                && state.throttling(entry).is_none()
                && state.dependencies.obstacle(entry).is_none()
        };
        match state.entries.get(&job).filter(is_in_call) {
            None => Err(not_given(job)),
            Some(_) if bookings.position(job).is_some() => {
                Err(refuse(format!("asked for job {job} again after booking it")))
            }
            Some(entry) => Ok(entry),
        }
    }
}

impl Board {
    pub(crate) fn new(
        state: Arc<State>,
        is_forecast: bool,
        mut workspace: Box<Workspace>,
    ) -> Box<Self> {
        workspace.invalidate();
        let bookings = Bookings::new(Arc::clone(&state));
        Box::new(Self {
            state,
            is_forecast,
            planner: Planner { bookings, workspace, readiness: Readiness::default() },
            call: Call::default(),
            jobs: Offered::default(),
            later: Vec::new(),
            settled: 0,
            selection: None,
            last_offer: None,
        })
    }

    /// Makes policies book ahead even if only the starts are wanted.
    pub(crate) fn need_forecast(&mut self) {
        self.is_forecast = true;
    }

    /// Settles what is booked so far, and opens the board to a call.
    pub(crate) fn open(&mut self, call: &Call, selection: Option<Selection>) {
        self.call.clone_from(call);
        self.settled = self.planner.bookings.placements.len();
        self.selection = selection;
        self.last_offer = None;
    }

    /// Says which jobs the policy is about to be given.
    pub(crate) fn offer_jobs(&mut self, jobs: Offered) {
        if self.is_forecast {
            self.planner.bookings.reserve(jobs.len());
        }
        self.jobs = jobs;
    }

    /// Says which jobs each group has, in the order that they are planned.
    pub(crate) fn expect_groups(&mut self, groups: impl DoubleEndedIterator<Item = Offered>) {
        self.later.extend(groups.rev());
    }

    /// Moves on to the next group. Returns whether that `may_skip` its turn and can, since none of
    /// its bookings would matter.
    pub(crate) fn begin_group(&mut self, may_skip: bool) -> bool {
        let Some(own) = self.later.pop().filter(|_| may_skip && !self.is_forecast) else {
            return false;
        };
        if self.planner.has_startable(&self.state, &own) || self.may_change_a_start() {
            return false;
        }
        // Only a container gives room, so most groups that have nothing to start need not be asked again.
        let is_final = self.state.indexes.live_with_roles() == 0;
        self.later.iter_mut().rev().all(|jobs| {
            let has_none = !self.planner.has_startable(&self.state, jobs);
            if has_none && is_final {
                *jobs = Offered::default();
            }
            has_none
        })
    }

    pub(crate) fn take_selection(&mut self) -> Option<Selection> {
        self.selection.take()
    }

    pub(crate) fn set_selection(&mut self, selection: Option<Selection>) {
        self.selection = selection;
    }

    /// Keeps the bookings so far from being rolled back. Returns what [`Self::unsettle`] needs.
    pub(crate) fn settle(&mut self) -> usize {
        std::mem::replace(&mut self.settled, self.planner.bookings.placements.len())
    }

    pub(crate) fn unsettle(&mut self, settled: usize) {
        self.settled = settled;
    }

    /// Undoes every booking since [`Self::open`].
    pub(crate) fn roll_back(&mut self) {
        self.planner.workspace.invalidate();
        for position in (self.settled..self.planner.bookings.placements.len()).rev() {
            self.planner.remove(&self.state, position);
        }
        if let Some(selection) = &mut self.selection {
            selection.roll_back();
        }
        self.last_offer = None;
    }

    pub(crate) fn finish(self: Box<Self>) -> (Vec<Placement>, Box<Workspace>) {
        (self.planner.bookings.placements, self.planner.workspace)
    }

    pub(crate) fn is_booked(&self, job: JobId) -> bool {
        self.planner.bookings.position(job).is_some()
    }

    pub(crate) fn placements(&self) -> &[Placement] {
        &self.planner.bookings.placements
    }

    /// Those that were made before the current call.
    pub(crate) fn settled_placements(&self) -> &[Placement] {
        &self.placements()[..self.settled]
    }

    /// Whether the job is running, reserved or planned, so that another can be planned behind it.
    pub(crate) fn holds_units_for(&self, job: JobId) -> bool {
        self.planner.bookings.hold(job).is_some_and(|hold| !hold.window.is_empty())
    }

    /// Whether the job could be booked at all, its dependencies aside.
    pub(crate) fn has_room_some_time(&mut self, entry: &Entry) -> bool {
        self.planner.earliest_from(entry, Sight::Usual, self.state.now, FOREVER).is_some()
    }

    /// Units that serve a reserved job at its date, among its own and those that are free then.
    pub(crate) fn units_for_reserved(&mut self, entry: &Entry) -> Option<UnitSet> {
        let Planner { bookings, workspace, .. } = &mut self.planner;
        let hold = bookings.hold(entry.job.id).filter(|hold| !hold.window.is_empty())?;
        let demand = entry.demands.get(hold.booking.alternative as usize)?.as_ref().ok()?;
        let (view, _) = workspace.view(bookings, entry.role(), Sight::Usual);
        let open = view.slots.free(hold.window).union(&hold.booking.units);
        demand.served_from(&self.state.cluster, &open)
    }

    /// The units that a planned job could have in its window, its own included. `None` if it is not
    /// planned, or if other jobs may count on the units that it has.
    pub(crate) fn open_to(&mut self, entry: &Entry) -> Option<UnitSet> {
        let (Planner { bookings, workspace, .. }, role) = (&mut self.planner, entry.role());
        let is_movable = bookings.position(entry.job.id).is_some()
            && role.lends.is_empty()
            && role.container.is_none();
        let hold = bookings.hold(entry.job.id).filter(|_| is_movable)?;
        let (view, _) = workspace.view(bookings, role, Sight::Usual);
        Some(view.slots.free(hold.window).union(&hold.booking.units))
    }

    /// Moves a planned job to as many other units, among those that are [open to it](Self::open_to).
    pub(crate) fn move_to(&mut self, entry: &Entry, units: UnitSet) {
        let position = self.planner.bookings.position(entry.job.id).expect("the job is planned");
        let booking = &self.planner.bookings.placements[position].booking;
        let offer =
            Offer { start: booking.start, end: booking.end(), alternative: booking.alternative };
        self.planner.remove(&self.state, position);
        self.planner.place(entry, offer, units);
    }

    /// Books a job by `latest` on units for which no further job has to be evicted.
    pub(crate) fn book_claim(&mut self, entry: &Entry, latest: Time) -> bool {
        if entry.elastic.is_some() {
            return self.book_bound(entry);
        }
        let found = self.planner.earliest(entry, Sight::SeesBesteffort, self.state.now, latest);
        found.map(|(offer, units)| self.planner.place(entry, offer, units)).is_some()
    }

    /// Books the first alternative of a reservation at its date, on the lowest units.
    /// Unless it `may_evict`, it keeps off the units of besteffort jobs.
    pub(crate) fn reserve(
        &mut self,
        entry: &Entry,
        date: Time,
        may_evict: bool,
    ) -> Result<(), Unreserved> {
        let (planner, now) = (&mut self.planner, self.state.now);
        if date + Time::from(entry.job.alternatives[0].walltime) <= now {
            return Err(Unreserved::Passed);
        }
        let window = Window::lasting(date.max(now), self.state.length(entry, 0));
        if !planner.readiness.of(entry, &planner.bookings).is_ok_and(|ready| ready <= window.start)
        {
            return Err(Unreserved::NotReady);
        }
        let demand = entry.demands[0].as_ref().map_err(|_| Unreserved::Taken)?;
        let sight = if may_evict { Sight::Usual } else { Sight::SeesBesteffort };
        let (view, _) = planner.workspace.view(&planner.bookings, entry.role(), sight);
        let Window { start, end } = window;
        let found = view.search.earliest(&view.slots, demand, end - start, start..=start);
        let (_, units) = found.ok_or(Unreserved::Taken)?;
        if let Some(breach) = planner.breach(entry, &units, window) {
            return Err(Unreserved::Quota(breach));
        }
        planner.place(entry, Offer { start, end, alternative: 0 }, units);
        Ok(())
    }

    /// The job that this one could be planned behind, if only that had a booking.
    pub(crate) fn missing_upstream(&mut self, entry: &Entry) -> Option<JobId> {
        self.planner.readiness.of(entry, &self.planner.bookings).err()
    }

    /// Why a job with no booking could have had none, if its container or its quota is the cause.
    pub(crate) fn confinement(&mut self, entry: &Entry) -> Option<Reason> {
        let (planner, state) = (&mut self.planner, &self.state);
        if let Some(name) = &entry.role().inner {
            let inside = planner.workspace.inside(&planner.bookings, name);
            if inside.is_none_or(|inside| inside.containers.is_empty()) {
                return Some(Reason::NoContainer(Arc::clone(name)));
            }
        }
        let (demand, alternative) = entry
            .demands
            .iter()
            .zip(0..)
            .find_map(|(demand, index)| Some((demand.as_ref().ok()?, index)))?;
        let window = Window::lasting(state.now, state.length(entry, alternative));
        if let Some(breach) = planner.breach(entry, &demand.idle_match, window) {
            return Some(Reason::Quota(breach));
        }
        let name = entry.role().inner.as_ref()?;
        let fits = planner.earliest(entry, Sight::Usual, state.now, FOREVER).is_some();
        (!fits).then(|| Reason::ContainerFull(Arc::clone(name)))
    }

    /// Whether a limit other than a queue's `max` keeps the job from having these units.
    pub(crate) fn is_barred(&mut self, entry: &Entry, units: &UnitSet, window: Window) -> bool {
        let (Planner { bookings, workspace, .. }, state) = (&mut self.planner, &self.state);
        let Some(counters) = workspace.counters(bookings) else { return false };
        counters.limited(entry).is_some_and(|account| {
            let size = Size::of(state, units, window.end - window.start);
            counters.breach_of_rules(account, size, window).is_some()
                || counters.crowding(state, account, entry).is_some()
        })
    }

    /// The limit that keeps a booked job from starting a second earlier.
    pub(crate) fn binding_limit(&mut self, job: JobId) -> Option<Breach> {
        let Planner { bookings, workspace, .. } = &mut self.planner;
        let counters = workspace.counters(bookings)?;
        let hold = bookings.hold(job).filter(|hold| hold.window.start > bookings.state.now)?;
        let (account, size) = (counters.limited(hold.entry)?, hold.size(&bookings.state));
        counters.breach(account, size, Window::lasting(hold.window.start - 1, 1))
    }
}

#[cfg(test)]
impl Board {
    /// The slots that a plain job sees.
    pub(crate) fn slots(&mut self) -> Vec<String> {
        let Planner { bookings, workspace, .. } = &mut self.planner;
        let (view, _) = workspace.view(bookings, crate::jobs::role::Role::plain(), Sight::Usual);
        view.slots.outline()
    }
}

//! The slot set as a `place` policy sees it. Every booking is checked here.

mod readiness;
mod selection;
mod workspace;

use std::sync::Arc;

use foldhash::HashMap;

pub(crate) use selection::Selection;
pub(crate) use workspace::Workspace;

use crate::matching::{Demand, Matcher, Only};
use crate::state::Entry;
use crate::{
    Booking, Cause, FOREVER, Failure, JobId, JobState, Placement, Scope, State, Symbol, Time,
    UnitSet, Window,
};
use readiness::Readiness;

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
    scope: Scope,
    workspace: Workspace,
    placements: Vec<Placement>,
    /// Where each booked job is in `placements`.
    positions: HashMap<JobId, usize>,
    /// How many of `placements` were made before the current call.
    settled: usize,
    /// The queues that the current call is for.
    queues: Vec<Symbol>,
    readiness: Readiness,
    selection: Option<Selection>,
    /// The last offer with its units, for as long as nothing changes.
    offered: Option<(JobId, Offer, UnitSet)>,
}

fn refuse(message: String) -> Failure {
    Failure::new(Cause::Refused, message)
}

impl Board {
    /// Whether anyone will read the plan. If not, only the jobs that start now matter.
    pub fn is_forecast(&self) -> bool {
        self.scope == Scope::Forecast
    }

    /// The offer that ends first, among those that start within the bounds.
    pub fn earliest(
        &mut self,
        job: JobId,
        not_before: Time,
        not_after: Option<Time>,
    ) -> Result<Option<Offer>, Failure> {
        let entry = unbooked(&self.state, &self.queues, &self.positions, job)?;
        let Ok(ready) = self.readiness.of(entry, &self.state, &self.placements, &self.positions)
        else {
            return Ok(None);
        };
        let (from, latest) =
            (ready.max(not_before), not_after.map_or(FOREVER, |latest| latest.min(HORIZON)));
        self.offered = None;
        if from > latest.min(HORIZON) {
            return Ok(None);
        }
        let (slots, search) = self.workspace.get(&self.state, &self.placements);
        for (alternative, demand) in (0..).zip(&entry.demands) {
            let (Ok(demand), length) = (demand, length(&self.state, entry, alternative)) else {
                continue;
            };
            if let Some((start, units)) = search.earliest(slots, demand, length, from..=latest)
                && start <= HORIZON
                && self.offered.as_ref().is_none_or(|(_, best, _)| start + length < best.end)
            {
                self.offered =
                    Some((job, Offer { start, end: start + length, alternative }, units));
            }
        }
        Ok(self.offered.as_ref().map(|&(_, offer, _)| offer))
    }

    /// Books an offer, on units chosen by the `select` policy.
    pub fn book(&mut self, job: JobId, offer: Offer) -> Result<(), Failure> {
        let (demand, window) = self.terms(job, offer)?;
        let (slots, search) = self.workspace.get(&self.state, &self.placements);
        let lowest = match self.offered.take() {
            Some((offered_to, offered, units)) if (offered_to, offered) == (job, offer) => {
                Some(units)
            }
            _ => search
                .earliest(slots, &demand, window.end - window.start, offer.start..=offer.start)
                .map(|(_, units)| units),
        };
        let lowest = lowest.ok_or_else(|| {
            refuse(format!("booked job {job} at {}, when it does not fit", offer.start))
        })?;
        let selected = self.selection.as_mut().and_then(|selection| {
            selection.choose(&self.state, job, &demand, window, slots, search)
        });
        self.place(job, offer, window, selected.unwrap_or(lowest));
        Ok(())
    }

    /// Books an offer on exactly these units.
    pub fn book_on(&mut self, job: JobId, offer: Offer, units: UnitSet) -> Result<(), Failure> {
        let window = self.check_on(job, offer, &units)?;
        self.place(job, offer, window, units);
        Ok(())
    }

    /// Whether [`Self::book_on`] would accept these units.
    pub fn fits_on(&mut self, job: JobId, offer: Offer, units: &UnitSet) -> Result<bool, Failure> {
        unbooked(&self.state, &self.queues, &self.positions, job)?;
        Ok(self.check_on(job, offer, units).is_ok())
    }

    /// Takes back a booking of this call, unless another job is planned behind it.
    pub fn unbook(&mut self, job: JobId) -> Result<(), Failure> {
        let Some(&position) =
            self.positions.get(&job).filter(|&&position| position >= self.settled)
        else {
            return Err(refuse(format!(
                "unbooked job {job}, which it had not booked in this call"
            )));
        };
        if self.readiness.is_relied_on(job, &self.state) {
            return Err(refuse(format!(
                "unbooked job {job} while a job that depends on it was booked"
            )));
        }
        let placement = self.placements.swap_remove(position);
        self.positions.extend(self.placements.get(position).map(|moved| (moved.job, position)));
        self.remove(&placement);
        self.workspace.release(&self.state, &placement.booking, self.placements.len());
        Ok(())
    }

    /// The units that are free throughout the window.
    pub fn free(&mut self, window: Window) -> UnitSet {
        let window =
            Window { start: window.start, end: window.end.min(HORIZON) }.since(self.state.now);
        if window.is_empty() {
            return UnitSet::default();
        }
        self.workspace.get(&self.state, &self.placements).0.free(window)
    }

    /// The demand and the window that an offer stands for, if the job may start then.
    fn terms(
        &mut self,
        job: JobId,
        Offer { start, alternative, .. }: Offer,
    ) -> Result<(Arc<Demand>, Window), Failure> {
        let entry = unbooked(&self.state, &self.queues, &self.positions, job)?;
        let Some(Ok(demand)) = entry.demands.get(alternative as usize) else {
            return Err(refuse(format!(
                "booked alternative {alternative} of job {job}, which has no such one that can fit"
            )));
        };
        match self.readiness.of(entry, &self.state, &self.placements, &self.positions) {
            Err(on) => {
                Err(refuse(format!("booked job {job} before job {on}, which it depends on")))
            }
            Ok(ready) if start < ready => {
                Err(refuse(format!("booked job {job} at {start}; it cannot start before {ready}")))
            }
            Ok(_) if start > HORIZON => {
                Err(refuse(format!("booked job {job} at {start}, which is beyond any plan")))
            }
            Ok(_) => Ok((
                Arc::clone(demand),
                Window::lasting(start, length(&self.state, entry, alternative)),
            )),
        }
    }

    fn check_on(&mut self, job: JobId, offer: Offer, units: &UnitSet) -> Result<Window, Failure> {
        let (demand, window) = self.terms(job, offer)?;
        let (slots, _) = self.workspace.get(&self.state, &self.placements);
        if let Some(taken) = units.difference(&slots.free(window)).spans().first() {
            return Err(refuse(format!(
                "booked job {job} on unit {}, which is not free at {}",
                taken.start, offer.start
            )));
        }
        let (cluster, mut picks) = (&self.state.cluster, Vec::new());
        let is_served = Matcher::new(cluster, &Only::new(cluster, &demand, units), &mut picks)
            .without_halving()
            .serve(&demand);
        if !is_served || picks.into_iter().collect::<UnitSet>() != *units {
            return Err(refuse(format!(
                "booked job {job} on {} units that are not what it asks for",
                units.len()
            )));
        }
        Ok(window)
    }

    fn place(
        &mut self,
        job: JobId,
        Offer { start, alternative, .. }: Offer,
        window: Window,
        units: UnitSet,
    ) {
        let entry = &self.state.entries[&job];
        self.workspace.get(&self.state, &self.placements).0.hold(&units, window);
        self.readiness.on_booked(entry);
        self.offered = None;
        self.positions.insert(job, self.placements.len());
        let walltime = entry.job.alternatives[alternative as usize].walltime;
        self.placements
            .push(Placement { job, booking: Booking { start, walltime, units, alternative } });
    }

    fn remove(&mut self, placement: &Placement) {
        self.positions.remove(&placement.job);
        self.readiness.on_unbooked(&self.state.entries[&placement.job]);
        self.offered = None;
    }
}

/// The cycle's side of the board.
impl Board {
    pub(crate) fn new(state: Arc<State>, scope: Scope, mut workspace: Workspace) -> Box<Self> {
        workspace.invalidate();
        Box::new(Self {
            state,
            scope,
            workspace,
            placements: Vec::new(),
            positions: HashMap::default(),
            settled: 0,
            queues: Vec::new(),
            readiness: Readiness::default(),
            selection: None,
            offered: None,
        })
    }

    /// Settles what is booked so far, and opens the board to a call for `queues`.
    pub(crate) fn open(&mut self, queues: &[Symbol], selection: Option<Selection>) {
        queues.clone_into(&mut self.queues);
        (self.settled, self.selection) = (self.placements.len(), selection);
    }

    pub(crate) fn take_selection(&mut self) -> Option<Selection> {
        self.selection.take()
    }

    /// Undoes every booking since [`Self::open`].
    pub(crate) fn roll_back(&mut self) {
        self.placements.split_off(self.settled).iter().for_each(|placement| self.remove(placement));
        self.selection.iter_mut().for_each(|selection| selection.notes = Default::default());
        self.workspace.invalidate();
    }

    pub(crate) fn is_booked(&self, job: JobId) -> bool {
        self.positions.contains_key(&job)
    }

    /// The job that this one could be planned behind, if only that had a booking.
    pub(crate) fn missing_upstream(&mut self, entry: &Entry) -> Option<JobId> {
        self.readiness.of(entry, &self.state, &self.placements, &self.positions).err()
    }

    pub(crate) fn finish(self) -> (Vec<Placement>, Workspace) {
        (self.placements, self.workspace)
    }
}

/// The job, if the current call may book it.
fn unbooked<'a>(
    state: &'a State,
    queues: &[Symbol],
    positions: &HashMap<JobId, usize>,
    job: JobId,
) -> Result<&'a Entry, Failure> {
    let is_in_call = |entry: &&Entry| {
        entry.job.state == JobState::Waiting
            && queues.contains(&entry.queue)
            && state.gate(entry).is_none_or(|gate| gate.blocker().is_none())
    };
    match state.entries.get(&job).filter(is_in_call) {
        None => Err(Failure::new(
            Cause::BadAnswer,
            format!("named job {job}, which is not one of the jobs it was given"),
        )),
        Some(_) if positions.contains_key(&job) => {
            Err(refuse(format!("asked for job {job} again after booking it")))
        }
        Some(entry) => Ok(entry),
    }
}

fn length(state: &State, entry: &Entry, alternative: u32) -> Time {
    Time::from(entry.job.alternatives[alternative as usize].walltime) + Time::from(state.guard)
}

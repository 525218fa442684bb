//! Giving running jobs another walltime.

use crate::state::entry::Entry;
use crate::{
    Booking, Effect, JobId, JobState, Refusal, SECONDS_MAX, Scheduler, Seconds, State, Time,
    UnitSet, Window,
};

/// Why a running job keeps its walltime. Each completes "job 7 ...".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum WalltimeError {
    #[error("has no walltime of its own")]
    NoWalltime,
    #[error("is already being stopped")]
    Ending,
    #[error("cannot have a walltime of more than {SECONDS_MAX} s")]
    TooLong,
    #[error("has run for {0} s, and a walltime counts from its start; give more, or cancel it")]
    Passed(Time),
    #[error("would run into the reservation of job {job}; give at most {most} s, or cancel that")]
    Reservation { job: JobId, most: Time },
    #[error("would run into a time when its units are unavailable; give at most {most} s")]
    Outage { most: Time },
    #[error("would outlast its container; extend that first")]
    OutlastsContainer,
    #[error("is a container, and would end before its inner job {0}; shorten that first")]
    EndsBeforeInner(JobId),
}

impl Scheduler {
    pub(crate) fn on_walltime(
        &mut self,
        jobs: &[JobId],
        walltime: Seconds,
        at: Time,
    ) -> Result<(), Refusal> {
        for &job in jobs {
            let is_running = |state: &JobState| matches!(state, JobState::Running(_));
            let running = self.expect(job, "given another end", "a running job", is_running)?;
            let booking = running.state.booking().expect("a running job has units");
            let checked =
                self.state.check_walltime(&self.state.entries[&job], booking, walltime, at);
            checked.map_err(|cause| Refusal::Walltime { job, cause })?;
        }
        for &job in jobs {
            self.state_mut().rebook(job, |booking| booking.walltime = walltime);
            self.effects.push(Effect::Walltime(job, walltime));
        }
        Ok(())
    }

    pub(crate) fn impose_walltime(&mut self, job: JobId, walltime: Seconds) -> Result<(), Refusal> {
        let is_running = |state: &JobState| matches!(state, JobState::Running(_));
        self.expect(job, "given another end", "a running job", is_running)?;
        let walltime = walltime.clamp(1, SECONDS_MAX);
        self.state_mut().rebook(job, |booking| booking.walltime = walltime);
        self.effects.push(Effect::Walltime(job, walltime));
        Ok(())
    }
}

impl State {
    fn check_walltime(
        &self,
        entry: &Entry,
        booking: &Booking,
        walltime: Seconds,
        now: Time,
    ) -> Result<(), WalltimeError> {
        if entry.elastic.is_some() || entry.job.is_placeholder() {
            return Err(WalltimeError::NoWalltime);
        }
        if booking.end() <= now || self.evictions.is_leaving(&entry.job.id) {
            return Err(WalltimeError::Ending);
        }
        if walltime > SECONDS_MAX {
            return Err(WalltimeError::TooLong);
        }
        let (end, guard) = (booking.start + Time::from(walltime), Time::from(self.guard));
        if end <= now || walltime == 0 {
            return Err(WalltimeError::Passed((now - booking.start).max(0)));
        }
        if end <= booking.end() {
            let inner = self.inner_job_past(entry, &booking.units, end);
            return inner.map_or(Ok(()), |job| Err(WalltimeError::EndsBeforeInner(job)));
        }
        if !self.is_contained(entry, &booking.units, end + guard) {
            return Err(WalltimeError::OutlastsContainer);
        }
        let added = Window { start: booking.end() + guard, end: end + guard };
        let obstacles = self.promises(entry, booking, added, now);
        obstacles.min_by_key(|&(most, _)| most).map_or(Ok(()), |(_, cause)| Err(cause))
    }

    /// The reservations and coming outages on a job's units in a window, each with the longest
    /// walltime that keeps clear of it. An outage that has begun lets running jobs carry on.
    fn promises<'a>(
        &'a self,
        entry: &'a Entry,
        booking: &'a Booking,
        added: Window,
        now: Time,
    ) -> impl Iterator<Item = (Time, WalltimeError)> {
        let guard = Time::from(self.guard);
        let most = move |start: Time| (start - guard).max(booking.end()) - booking.start;
        let reservations = self.reservations().filter(move |(job, its)| {
            its.units.overlaps(&booking.units)
                && added.overlaps(Window { start: its.start, end: its.end() + guard })
                && !entry.role().may_overlap(self.entries[job].role())
        });
        let outages = self.outages.iter().filter(move |it| {
            it.window.start > now && it.window.overlaps(added) && it.units.overlaps(&booking.units)
        });
        let reservations = reservations.map(move |(job, its)| (job, most(its.start)));
        let outages = outages.map(move |outage| most(outage.window.start));
        reservations
            .map(|(job, most)| (most, WalltimeError::Reservation { job, most }))
            .chain(outages.map(|most| (most, WalltimeError::Outage { most })))
    }

    /// Whether running containers hold these units of an inner job until `end`. Others need none.
    fn is_contained(&self, entry: &Entry, units: &UnitSet, end: Time) -> bool {
        let Some(name) = &entry.role().inner else { return true };
        let lasting = self.running_with_roles().filter(|(other, _)| {
            other.role().container.as_ref() == Some(name)
                && other.job.state.booking().is_some_and(|its| its.end() >= end)
        });
        lasting.fold(units.clone(), |left, (_, room)| left.difference(room)).is_empty()
    }

    /// A job inside `container`, if that is one, that needs any of its units after `end`.
    fn inner_job_past(&self, container: &Entry, units: &UnitSet, end: Time) -> Option<JobId> {
        let name = container.role().container.as_ref()?;
        let is_cut_off =
            |its: &Booking| its.end() + Time::from(self.guard) > end && its.units.overlaps(units);
        let inside = self.booked_with_roles().filter(|it| it.role().inner.as_ref() == Some(name));
        let mut others = inside.map(|it| &it.job).filter(|job| job.id != container.job.id);
        others.find(|job| job.state.booking().is_some_and(is_cut_off)).map(|job| job.id)
    }
}

//! What executors report.

use slotwise_core::{Event, Job, JobState, MEMORY_LEVELS, Outcome, PendingAction, Time};
use slotwise_formats::measured::Measured;

use crate::CLOCK_TOLERANCE;
use crate::change::Change;
use crate::controller::Controller;
use crate::run::{Attempt, Exit};

impl Controller {
    /// Returns whether that was news. An executor may repeat an exit, long after a later attempt began.
    pub fn on_exit(&mut self, exit: &Exit, now: Time) -> bool {
        let Some(job) = self.current(exit.attempt) else { return false };
        let is_called_off = self.registry.is_stopping(job.id)
            && job.pending_action != Some(PendingAction::RunAgain);
        let (id, measured) = (job.id, self.measured(job, exit));
        self.changes.extend(measured.map(|measured| Change::Measured(id, measured)));
        if let Some(peak_mib) = exit.peak_mib {
            self.apply(Event::Peak(id, peak_mib));
        }
        let ended = self.date_run(exit, now);
        self.apply(Event::End(id, exit.ending(), ended));
        // If it failed just as it was being cancelled, it must not run again.
        if is_called_off && self.state().job(id).is_some_and(|job| job.state == JobState::Waiting) {
            self.apply(Event::Cancel(id));
        }
        self.absorb(ended, exit.problem.as_deref());
        true
    }

    /// A run has not started, and no longer can. Returns whether that was news.
    pub fn on_unstarted(&mut self, run: Attempt, now: Time) -> bool {
        if self.current(run).is_none() {
            return false;
        }
        if self.registry.is_stopping(run.job()) {
            return self.on_exit(&Exit::new(run, Outcome::Cancelled.into(), now), now);
        }
        self.apply(Event::Unstart(run.job()));
        self.absorb(now, None);
        true
    }

    /// The time of day has been set. The starts of the running jobs move with it, so that each has
    /// as much of its walltime left as before, and is charged for the time that it really ran.
    pub fn on_clock_jump(&mut self, jump: Time, now: Time) {
        let mut events = Vec::new();
        for job in self.state().booked() {
            if let JobState::Running(booking) = &job.state {
                events.push(Event::Redate(job.id, booking.start + jump));
            }
        }
        for event in events {
            self.apply(event);
        }
        self.absorb(now, None);
    }

    /// The units are counted now, since their numbers may later stand for other hardware.
    fn measured(&self, job: &Job, exit: &Exit) -> Option<Measured> {
        exit.peak_mib.or(exit.cpu_ms)?;
        let held = self.state().cluster().counts(&job.state.booking()?.units);
        let count = |level: &str| held.get(level).copied().filter(|&units| units > 0);
        let mib = |&(level, unit_mib): &(&str, u64)| Some(u64::from(count(level)?) * unit_mib);
        Some(Measured {
            peak_mib: exit.peak_mib,
            cpu_seconds: exit.cpu_ms.map(|ms| ms as f64 / 1000.0),
            held_mib: MEMORY_LEVELS.iter().filter_map(mib).reduce(u64::saturating_add),
            held_cores: count("core"),
        })
    }

    pub(crate) fn current(&self, run: Attempt) -> Option<&Job> {
        self.running(run.job()).filter(|job| Attempt::of(job) == run)
    }

    /// When a run ended. The clock may have been set while nobody watched it, so the run's start is
    /// moved if that does not agree with how long it was measured to last.
    fn date_run(&mut self, exit: &Exit, now: Time) -> Time {
        let (job, ended) = (exit.attempt.job(), exit.at.min(now));
        if self.is_starting(job) {
            // It never ran, so there is no time to charge.
            self.apply(Event::Redate(job, ended));
            return ended;
        }
        let is_lost = exit.ending().outcome == Outcome::Lost;
        if exit.seconds.is_none() && !is_lost {
            return ended;
        }
        let Some(booking) = self.running(job).and_then(|job| job.state.booking()) else {
            return ended;
        };
        match exit.seconds.map(|seconds| ended - Time::from(seconds)) {
            Some(start) if (start - booking.start).abs() > CLOCK_TOLERANCE => {
                self.apply(Event::Redate(job, start));
                ended
            }
            Some(_) => ended,
            // Its loss may be noticed days later, when the machine is up again.
            None => ended.min(booking.end()),
        }
    }
}

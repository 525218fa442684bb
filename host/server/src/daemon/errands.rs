//! What whoever executes jobs is asked for, and what it reports, be it the keeper or an engine.

use slotwise_core::{Event, Job, JobId, JobState, Mark, Outcome, Time};
use slotwise_engines::{Attempt, Exit};

use super::Daemon;
use crate::clock::TOLERANCE;
use crate::store::Change;

pub(super) struct Errands {
    pub(super) launches: Vec<JobId>,
    pub(super) evictions: Vec<(Attempt, Time)>,
    pub(super) stops: Vec<Attempt>,
}

pub(super) fn attempt(job: &Job) -> Attempt {
    Attempt::new(job.id, job.attempts)
}

impl Daemon {
    /// No cycle runs while there is nobody to start jobs.
    pub(super) fn can_start(&self) -> bool {
        self.keeper.link.is_some() || self.outside.is_current
    }

    pub(super) fn running(&self, job: JobId) -> Option<&Job> {
        self.scheduler.state().job(job).filter(|job| matches!(job.state, JobState::Running(_)))
    }

    /// Must be called only when everything in memory is on disk, `written` being the latest of it.
    pub(super) fn instruct(&mut self, written: &[Change]) {
        let (mut launches, mut evictions, mut stops) = (Vec::new(), Vec::new(), Vec::new());
        if self.is_behind {
            launches.extend(self.scheduler.state().booked().map(|job| job.id));
            evictions.clone_from(&launches);
            stops.extend(launches.iter().filter(|job| self.known[job].is_stopping));
        } else {
            for change in written {
                match *change {
                    Change::Started { job, .. } | Change::Shrunk { job, .. } => launches.push(job),
                    Change::Evicting { job, .. } => evictions.push(job),
                    Change::Stopping(job) => stops.push(job),
                    _ => {}
                }
            }
        }
        let evictions = evictions.into_iter().filter_map(|job| {
            Some((attempt(self.running(job)?), self.scheduler.state().eviction(job)?.until))
        });
        let stops = stops.into_iter().filter_map(|job| self.running(job)).map(attempt);
        let errands = Errands { launches, evictions: evictions.collect(), stops: stops.collect() };
        match self.engine() {
            Some(_) => self.instruct_engine(errands),
            None => self.instruct_keeper(errands),
        }
    }

    pub(super) fn on_exit(&mut self, exit: Exit) {
        let id = exit.attempt.job();
        // An exit is repeated until it is forgotten, so this one may be of an earlier attempt.
        if self.running(id).is_none_or(|job| attempt(job) != exit.attempt) {
            return;
        }
        let runs_again = self.running(id).is_some_and(|job| job.mark == Some(Mark::RunAgain));
        exit.peak_mib.into_iter().for_each(|peak_mib| self.apply(Event::Peak(id, peak_mib)));
        let ended = self.date_run(&exit);
        self.apply(Event::End(id, exit.ending(), ended));
        let was_stopping =
            self.known.get_mut(&id).is_some_and(|known| std::mem::take(&mut known.is_stopping));
        // If it failed just as it was being cancelled, it must not run again.
        if was_stopping
            && !runs_again
            && self.scheduler.state().job(id).is_some_and(|job| job.state == JobState::Waiting)
        {
            self.apply(Event::Cancel(id));
        }
        self.absorb_effects(ended, exit.problem);
        self.pace.hasten();
    }

    /// When a run ended. The clock may have been set while no daemon watched it, so the run's start
    /// is moved if that does not agree with how long it was measured to last.
    fn date_run(&mut self, exit: &Exit) -> Time {
        let (job, ended) = (exit.attempt.job(), exit.at.min(self.shared.now()));
        let Some(booking) = self.running(job).and_then(|job| job.state.booking()) else {
            return ended;
        };
        match exit.seconds.map(|seconds| ended - Time::from(seconds)) {
            Some(start) if (start - booking.start).abs() > TOLERANCE => {
                self.apply(Event::Redate(job, start));
                ended
            }
            // Its loss may be noticed days later, when the machine is up again.
            None if exit.ending().outcome == Outcome::Lost => ended.min(booking.end()),
            _ => ended,
        }
    }
}

//! Runs that count as started only once their executor says so.
//!
//! Until then a job is *starting*. To the core it runs, so that its units are nobody else's. To its
//! owner it waits.

use std::collections::BTreeMap;

use slotwise_core::{Event, Hindrance, Job, JobId, Seconds, Time};

use crate::change::Change;
use crate::controller::Controller;
use crate::run::Attempt;

impl Controller {
    /// From now on, each job that a cycle starts is starting until [`Self::on_started`].
    pub fn await_starts(&mut self) {
        self.awaits_starts = true;
    }

    /// Whether the job's executor has been given it, and has not started it.
    pub fn is_starting(&self, job: JobId) -> bool {
        self.registry.is_starting(job)
    }

    /// How many jobs are starting.
    pub fn starting_count(&self) -> usize {
        self.registry.starting_count()
    }

    /// The name of a job's state, as its owner is told it.
    pub(crate) fn shown_state(&self, job: &Job) -> &'static str {
        if self.is_starting(job.id) { "waiting" } else { job.state.name() }
    }

    /// Turns the starts among the changes from this index on into placements, if starts are awaited.
    pub(crate) fn hold_starts(&mut self, first: usize) {
        if !self.awaits_starts {
            return;
        }
        for change in &mut self.changes[first..] {
            if let Change::Started { job, attempts, booking } = change
                && self.scheduler.state().job(*job).is_some_and(|it| !it.is_placeholder())
            {
                let (job, attempts, booking) = (*job, *attempts, booking.clone());
                self.registry.set_starting(job, true);
                *change = Change::Placed { job, attempts, booking };
            }
        }
    }

    /// A run began at `start`, and is held to `walltime`. Returns whether that was news.
    pub fn on_started(&mut self, run: Attempt, start: Time, walltime: Seconds, now: Time) -> bool {
        let Some(mut booking) = self.current(run).and_then(|job| job.state.booking()).cloned()
        else {
            return false;
        };
        let (job, start, earlier) = (run.job(), start.min(now), self.changes.len());
        if std::mem::replace(&mut booking.start, start) != start {
            self.apply(Event::Redate(job, start));
        }
        if std::mem::replace(&mut booking.walltime, walltime) != walltime {
            self.apply(Event::ImposeWalltime(job, walltime));
        }
        self.absorb(now, None);
        if self.is_starting(job) {
            self.registry.set_starting(job, false);
            self.changes.push(Change::Started { job, attempts: run.number(), booking });
        }
        self.changes.len() > earlier
    }

    /// The executor says why a run is still starting, in words that complete "job 7 ...".
    pub fn on_delay(&mut self, run: Attempt, why: String) {
        if self.current(run).is_some() && self.is_starting(run.job()) {
            self.changes.push(Change::Delayed { job: run.job(), why });
        }
    }

    /// These are all the jobs that the executor would not start, from now on.
    pub fn set_hindrances(&mut self, hindrances: BTreeMap<JobId, Hindrance>) {
        self.apply(Event::SetHindrances(hindrances));
    }
}

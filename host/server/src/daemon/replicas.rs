//! Being one of several replicas: standing by, and taking up the runs that another has started.

use slotwise_core::{Booking, Event, JobId, JobState};
use slotwise_engines::external::{FoundRun, MirroredRun};

use super::Daemon;
use super::mirror::Floor;
use crate::problem::{Problem, Result};
use crate::trouble::Trouble;

impl Daemon {
    /// `leader` says which replica leads.
    pub(super) fn stand_by(&mut self, leader: &str) {
        let _outdated = self.outside.take_snapshot();
        self.outside.set_current(false);
        let problem = format!("this replica stands by, since {leader}");
        let earlier = {
            let mut status = self.shared.status();
            status.troubles.set(Trouble::Engine, None);
            status.troubles.set(Trouble::Standby, Some(problem.clone()))
        };
        // Unlike other troubles it is as things should be, and so no error in the log.
        if earlier.as_ref() != Some(&problem) {
            tracing::info!("{problem}");
            self.shared.advance();
        }
    }

    /// A standby's jobs are as it last saw them, and what is done to them would reach no pod.
    pub(super) fn check_leading(&self) -> Result<()> {
        match self.shared.status().troubles.get(Trouble::Standby) {
            Some(problem) => Err(Problem::refused(format_args!("{problem}; ask that one"))),
            None => Ok(()),
        }
    }

    /// Books the jobs whose pods run already. Must come between their admission and the next cycle.
    pub(super) fn take_up_found(&mut self) {
        if !self.outside.is_current() {
            return;
        }
        let waiting = self.outside.found().iter().filter_map(|it| self.waiting_for(it));
        let waiting = Vec::from_iter(waiting);
        if waiting.is_empty() {
            return;
        }
        let mut floor = Floor::new(self.booked_units());
        for (job, run) in waiting {
            let Ok(units) = floor.take(&run, self.outside.inventory(), &self.active.cluster) else {
                continue;
            };
            let now = self.shared.now();
            let booking = Booking {
                start: run.start.min(now),
                walltime: run.walltime,
                units,
                alternative: 0,
            };
            if let Err(refusal) = self.controller.describe(Event::Mirror(job, booking), now) {
                tracing::error!("a pod that runs already does not show so: {refusal}");
            }
        }
    }

    /// The job of a run, unless it has none or that runs too.
    fn waiting_for(&self, FoundRun { key, run }: &FoundRun) -> Option<(JobId, MirroredRun)> {
        let job = self.controller.state().job(self.adoptions.jobs_of(key).next()?)?;
        // A pod's owner can edit what the binding has noted on it.
        let walltime = run.walltime.min(job.alternatives.first()?.walltime);
        matches!(job.state, JobState::Waiting | JobState::Held)
            .then(|| (job.id, MirroredRun { walltime, ..run.clone() }))
    }
}

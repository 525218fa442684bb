//! Who carries out what the controller has decided.

use std::sync::Arc;

use slotwise_core::{Booking, Cluster, Job, JobId, Time};

use crate::change::Change;
use crate::controller::Controller;
use crate::record::Admitted;
use crate::run::Attempt;

/// A run that should be under way.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    /// Which run of which job.
    pub attempt: Attempt,
    /// The job.
    pub job: &'a Job,
    /// Its units and its walltime.
    pub booking: &'a Booking,
    /// What those units are of.
    pub cluster: &'a Cluster,
    /// What it executes. A job that a scenario or a log described has nothing.
    pub admitted: Option<&'a Arc<Admitted>>,
    /// Whether the executor has yet to [say](Controller::on_started) that it has started.
    pub is_awaited: bool,
}

/// Starts and stops runs: on this machine, in Slurm or Kubernetes, or on a virtual clock. Its driver
/// brings the exits [back](Controller::on_exit). A command may be repeated, and must then do no harm.
pub trait Executor {
    /// Runs this. If it runs already, it is only held to its units and its walltime, which may
    /// have changed.
    fn start(&mut self, run: Start<'_>);

    /// Warns this run if it asked for that, and stops it by `until`. However it exits from now on,
    /// it ends preempted.
    fn evict(&mut self, run: Attempt, until: Time);

    /// Stops this run.
    fn stop(&mut self, run: Attempt);
}

impl Controller {
    /// Has `executor` carry out changes. A driver that stores them does that first.
    pub fn instruct<'a>(
        &self,
        changes: impl IntoIterator<Item = &'a Change>,
        executor: &mut impl Executor,
    ) {
        for change in changes {
            match *change {
                // The executor has said so itself. The run may be over by now, and must not come back.
                Change::Started { .. } | Change::Walltime { .. } if self.awaits_starts => {}
                Change::Placed { job, .. }
                | Change::Started { job, .. }
                | Change::Shrunk { job, .. }
                | Change::Walltime { job, .. } => {
                    self.start(job, executor);
                }
                Change::Evicting { job, .. } => self.evict(job, executor),
                Change::Stopping(job) => self.stop(job, executor),
                _ => {}
            }
        }
    }

    /// Tells `executor` of every run that should be under way, as after a break.
    pub fn catch_up(&self, executor: &mut impl Executor) {
        for job in self.state().booked() {
            self.start(job.id, executor);
            self.evict(job.id, executor);
            self.stop(job.id, executor);
        }
    }

    /// The job, if it runs and has a process, which a placeholder has not.
    fn executing(&self, job: JobId) -> Option<&Job> {
        self.running(job).filter(|job| !job.is_placeholder())
    }

    fn start(&self, job: JobId, executor: &mut impl Executor) {
        if let Some(job) = self.executing(job)
            && let Some(booking) = job.state.booking()
        {
            let (cluster, admitted) = (self.state().cluster(), self.admitted(job.id));
            let (attempt, is_awaited) = (Attempt::of(job), self.is_starting(job.id));
            executor.start(Start { attempt, job, booking, cluster, admitted, is_awaited });
        }
    }

    fn evict(&self, job: JobId, executor: &mut impl Executor) {
        if let Some(eviction) = self.state().eviction(job)
            && let Some(job) = self.executing(job)
        {
            executor.evict(Attempt::of(job), eviction.until);
        }
    }

    fn stop(&self, job: JobId, executor: &mut impl Executor) {
        if self.registry.is_stopping(job)
            && let Some(job) = self.executing(job)
        {
            executor.stop(Attempt::of(job));
        }
    }
}

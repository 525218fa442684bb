//! The executor whose jobs are only dates in a list.

use std::collections::BTreeSet;

use foldhash::HashMap;
use slotwise_core::{Ending, Job, JobId, Outcome, Seconds, Time};

use crate::executor::{Executor, Start};
use crate::run::Attempt;

struct Run {
    attempt: Attempt,
    end: Time,
    is_evicted: bool,
}

/// The runs that are under way, and when each will end.
#[derive(Default)]
pub(super) struct Runs {
    by_job: HashMap<JobId, Run>,
    by_end: BTreeSet<(Time, JobId)>,
    /// Those that were told to go at once, with how that ends them.
    cut_short: Vec<(JobId, Outcome)>,
}

impl Runs {
    pub(super) fn next_end(&self) -> Option<(Time, JobId)> {
        self.by_end.first().copied()
    }

    pub(super) fn take_cut_short(&mut self) -> Vec<(JobId, Outcome)> {
        std::mem::take(&mut self.cut_short)
    }

    /// Removes a run, and says how it ends if its process exits so.
    pub(super) fn finish(&mut self, job: JobId, mut ending: Ending) -> Option<(Attempt, Ending)> {
        let run = self.by_job.remove(&job)?;
        self.by_end.remove(&(run.end, job));
        if run.is_evicted && matches!(ending.outcome, Outcome::Succeeded | Outcome::Failed) {
            ending.outcome = Outcome::Preempted;
        }
        Some((run.attempt, ending))
    }
}

/// Executes at one instant. A job runs for as long as `runtime` says, or else for its walltime.
pub(super) struct VirtualExecutor<'a, F> {
    pub(super) runs: &'a mut Runs,
    pub(super) now: Time,
    pub(super) runtime: F,
}

impl<F: Fn(&Job) -> Option<Seconds>> Executor for VirtualExecutor<'_, F> {
    fn start(&mut self, Start { attempt, job, booking, .. }: Start<'_>) {
        self.runs.by_job.entry(job.id).or_insert_with(|| {
            let length = (self.runtime)(job).unwrap_or(booking.walltime);
            let end = booking.start + Time::from(length.min(booking.walltime).max(1));
            self.runs.by_end.insert((end, job.id));
            Run { attempt, end, is_evicted: false }
        });
    }

    fn evict(&mut self, attempt: Attempt, until: Time) {
        let job = attempt.job();
        let Some(run) = self.runs.by_job.get_mut(&job) else { return };
        run.is_evicted = true;
        if until <= self.now {
            self.runs.cut_short.push((job, Outcome::Preempted));
        } else if until < run.end {
            self.runs.by_end.remove(&(run.end, job));
            self.runs.by_end.insert((until, job));
            run.end = until;
        }
    }

    fn stop(&mut self, attempt: Attempt) {
        self.runs.cut_short.push((attempt.job(), Outcome::Cancelled));
    }
}

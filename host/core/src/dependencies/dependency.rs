//! What a job waits for, and what it sees of that.

use std::sync::Arc;

use crate::{Ending, Job, JobId, Outcome, Progress};

/// The kind of a dependency that names none.
pub const AFTER_SUCCESS: &str = "after-success";

/// The kind that, on several tasks, needs all of them to have ended and one to satisfy it.
pub const AFTER_FAILURE: &str = "after-failure";

/// A job's claim to wait for another, or for a run of tasks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dependency {
    /// The upstream job, or the first of them.
    pub on: JobId,
    /// The last upstream job. All ids from `on` to this one are meant.
    pub through: JobId,
    /// Whether one of them will do.
    pub is_any: bool,
    /// A word that only the `depend` policy interprets, such as `after-success`.
    pub kind: Arc<str>,
    /// What follows when an upstream job is retried by hand.
    pub on_retry: OnRetry,
}

impl Dependency {
    /// A dependency on one job.
    pub fn new(on: JobId, kind: Arc<str>) -> Self {
        Self { on, through: on, is_any: false, kind, on_retry: OnRetry::Wait }
    }

    /// The upstream jobs.
    pub fn upstreams(&self) -> impl Iterator<Item = JobId> + use<> {
        (self.on.0..=self.through.0).map(JobId)
    }

    /// Whether it is judged apart from the rest of its list, once for all tasks of a job.
    pub fn is_span(&self) -> bool {
        self.is_any || self.through != self.on
    }
}

/// What a retry by hand does to the jobs that depend on the retried one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum OnRetry {
    /// Those that have not started wait for it again.
    #[default]
    Wait,
    /// Those that have run do so again, too. Their own dependents are left alone.
    Rerun,
    /// Nothing: its earlier success stands while it runs again.
    Stay,
}

/// What an action by hand has left on a job that is live. It goes when the job ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PendingAction {
    /// It had succeeded, and was retried.
    Retried,
    /// It had succeeded, and a job that it depends on was retried.
    Reopened,
    /// It runs, and will wait again however this run ends.
    RunAgain,
    /// It is being stopped, and will be waived.
    Waive,
    /// It is being stopped for good, so no retry upstream brings it back.
    Cancel,
}

impl PendingAction {
    /// The word for it in files and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Retried => "retried",
            Self::Reopened => "reopened",
            Self::RunAgain => "run-again",
            Self::Waive => "waive",
            Self::Cancel => "cancel",
        }
    }

    /// The action with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        let all = [Self::Retried, Self::Reopened, Self::RunAgain, Self::Waive, Self::Cancel];
        all.into_iter().find(|pending_action| pending_action.name() == name)
    }
}

/// All that dependencies can see of a job.
#[derive(Clone, Copy)]
pub(crate) struct UpstreamStatus {
    progress: Progress,
    pub(crate) pending_action: Option<PendingAction>,
}

impl UpstreamStatus {
    pub(crate) fn of(job: &Job) -> Self {
        Self { progress: job.state.progress(), pending_action: job.pending_action }
    }

    pub(crate) fn seen_by(self, on_retry: OnRetry) -> Progress {
        match (self.pending_action, on_retry) {
            (Some(PendingAction::Reopened), OnRetry::Rerun | OnRetry::Stay)
            | (Some(PendingAction::Retried), OnRetry::Stay) => {
                Progress::Ended(Ending { outcome: Outcome::Succeeded, exit_code: Some(0) })
            }
            _ => self.progress,
        }
    }
}

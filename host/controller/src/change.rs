//! What has happened in memory, for a driver to store, show and have executed.

use std::sync::Arc;

use slotwise_core::{
    Booking, Charge, Effort, Ending, Eviction, Fact, FactId, JobId, Note, PendingAction, Reason,
    RetryPause, Seconds, Sizing, Time, UnitSet, Work,
};
use slotwise_formats::measured::Measured;

/// Why a queue is not planned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Only an admin ends it. The words say what began it.
    Drained(Arc<str>),
    /// A policy failed, in these words. A swap ends it too.
    Fault(Arc<str>),
}

impl Pause {
    /// What users are told.
    pub fn cause(&self) -> Arc<str> {
        match self {
            Self::Drained(cause) | Self::Fault(cause) => Arc::clone(cause),
        }
    }

    /// Whether only an admin ends it.
    pub fn is_drain(&self) -> bool {
        matches!(self, Self::Drained(_))
    }
}

/// Each says all that is needed to store it.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the variants say what their fields are")]
pub enum Change {
    /// The job waits or is held again, or has gone from one to the other.
    Queued {
        job: JobId,
        state: &'static str,
        attempts: u32,
        evictions: u32,
        retry_pause: Option<RetryPause>,
    },
    /// The job has its units, and its executor has yet to start this attempt.
    Placed { job: JobId, attempts: u32, booking: Booking },
    /// The executor has not started the placed job, for this cause.
    Delayed { job: JobId, why: String },
    /// The job runs, as its attempt with this number.
    Started { job: JobId, attempts: u32, booking: Booking },
    /// The reservation is accepted.
    Reserved { job: JobId, booking: Booking },
    /// The running job must go.
    Evicting { job: JobId, eviction: Eviction },
    /// The running job's start, and the end of its grace, are later by this many seconds.
    Redated { job: JobId, shift: Time },
    /// The running job has another walltime.
    Walltime { job: JobId, walltime: Seconds },
    /// The running job is to be stopped.
    Stopping(JobId),
    /// The live job has another mark.
    Pending(JobId, Option<PendingAction>),
    /// The group with this first task has another sizing.
    Sized(JobId, Sizing),
    /// The job's run, which is about to end, has used this.
    Measured(JobId, Measured),
    /// The job is over. The core gives a `reason` if it ended the job, and a driver a `problem`.
    Ended { job: JobId, ending: Ending, at: Time, reason: Option<Reason>, problem: Option<String> },
    /// A plugin has changed what it remembers.
    Noted(Note),
    /// A fact is set, or with `None` it is unset or has expired.
    Fact(FactId, Option<Fact>),
    /// Units have left a job.
    Charged(Charge),
    /// The running job holds only these units.
    Shrunk { job: JobId, units: UnitSet },
    /// An elastic job has reported. An `effort` comes with its process and that one's attempt.
    Reported { job: JobId, work: Work, effort: Option<(JobId, u32, Effort)> },
    /// The queue is paused, or with `None` planned again.
    Paused { queue: String, pause: Option<Pause> },
}

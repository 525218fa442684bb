//! One run of a job, whichever engine has it.

use serde::{Deserialize, Serialize};
use slotwise_core::{Ending, JobId, Outcome, Seconds, Time};

/// One run of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Attempt {
    job: u64,
    number: u32,
}

impl Attempt {
    /// The job's run with this number, counting from 1.
    pub fn new(job: JobId, number: u32) -> Self {
        Self { job: job.0, number }
    }

    /// Its number.
    pub fn number(self) -> u32 {
        self.number
    }

    /// The job.
    pub fn job(self) -> JobId {
        JobId(self.job)
    }
}

/// Whom a job runs as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Owner {
    /// The user.
    pub uid: u32,
    /// The primary group.
    pub gid: u32,
}

/// What a shell reports for a command that it cannot run.
pub(crate) const CANNOT_RUN: i32 = 127;

/// The end of one run of a job.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Exit {
    /// The run.
    pub attempt: Attempt,
    outcome: String,
    exit_code: Option<i32>,
    /// When it ended.
    pub at: Time,
    /// How long it ran, if that was measured by a clock that cannot be set.
    pub seconds: Option<Seconds>,
    /// Why it could not be started, or was lost.
    pub problem: Option<String>,
    /// The most memory that any one of its processes held, if it ran.
    pub peak_mib: Option<u64>,
}

impl Exit {
    /// A run that ends now.
    pub fn new(
        attempt: Attempt,
        outcome: Outcome,
        exit_code: Option<i32>,
        problem: Option<String>,
    ) -> Self {
        Self {
            attempt,
            outcome: outcome.name().into(),
            exit_code,
            at: crate::now(),
            seconds: None,
            problem,
            peak_mib: None,
        }
    }

    /// How it ended.
    pub fn ending(&self) -> Ending {
        Ending {
            outcome: Outcome::named(&self.outcome).unwrap_or(Outcome::Lost),
            exit_code: self.exit_code,
        }
    }
}

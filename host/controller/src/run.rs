//! One run of a job, whoever executes it. The keeper's messages and journal hold these.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use slotwise_core::{Ending, Job, JobId, Outcome, Seconds, Time};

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

    /// The job's latest run.
    pub fn of(job: &Job) -> Self {
        Self::new(job.id, job.attempts)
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Owner {
    /// The user.
    pub uid: u32,
    /// The primary group.
    pub gid: u32,
}

/// The end of one run of a job.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Exit {
    /// The run.
    pub attempt: Attempt,
    #[serde(serialize_with = "write_outcome", deserialize_with = "read_outcome")]
    outcome: Outcome,
    exit_code: Option<i32>,
    /// When it ended.
    pub at: Time,
    /// How long it ran, if that was measured by a clock that cannot be set.
    pub seconds: Option<Seconds>,
    /// Why it could not be started, was lost, or ran out of memory.
    pub problem: Option<String>,
    /// The most memory that its processes held together, if that was measured.
    pub peak_mib: Option<u64>,
    /// The processor time that they used, if that was measured.
    pub cpu_ms: Option<u64>,
}

impl Exit {
    /// A run of which no more is known than how and when it ended.
    pub fn new(attempt: Attempt, Ending { outcome, exit_code }: Ending, at: Time) -> Self {
        let (seconds, problem, peak_mib, cpu_ms) = Default::default();
        Self { attempt, outcome, exit_code, at, seconds, problem, peak_mib, cpu_ms }
    }

    /// How it ended.
    pub fn ending(&self) -> Ending {
        Ending { outcome: self.outcome, exit_code: self.exit_code }
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde asks for this signature")]
fn write_outcome<S: Serializer>(outcome: &Outcome, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(outcome.name())
}

fn read_outcome<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Outcome, D::Error> {
    Ok(Outcome::named(&String::deserialize(deserializer)?).unwrap_or(Outcome::Lost))
}

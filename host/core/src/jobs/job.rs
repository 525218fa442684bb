//! Jobs: what they ask for, and where they stand.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::collections::{Id, Item};
use crate::{Dependency, Elastic, PendingAction, Request, Seconds, TaskGroup, Time, UnitSet};

/// The queue of a job that names none.
pub const DEFAULT_QUEUE: &str = "default";

/// Names a job for good.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u64);

impl Id for JobId {
    #[inline]
    fn number(self) -> u64 {
        self.0
    }
}

impl Item for JobId {}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One way to run a job.
#[derive(Clone, Debug, PartialEq)]
pub struct Alternative {
    /// The units that it needs.
    pub request: Request,
    /// How long it may run, which is at least a second.
    pub walltime: Seconds,
}

/// What a job says about itself, beyond what it needs. The tasks of a group share one.
#[derive(Clone, Debug, PartialEq)]
pub struct JobAttributes {
    /// For people; need not be unique.
    pub name: String,
    /// Whose job it is.
    pub user: String,
    /// What it is charged to.
    pub project: String,
    /// Where it waits.
    pub queue: String,
    /// For policies to weigh; higher is more urgent.
    pub priority: i32,
    /// How often it runs again after a failure, without being asked.
    pub retries: u32,
    /// The date of an advance reservation.
    pub start_at: Option<Time>,
    /// The time before which it does not start.
    pub begin: Option<Time>,
    /// How long before an eviction it wants to be warned.
    pub checkpoint: Option<Seconds>,
    /// Set if it is a process of an elastic job.
    pub elastic: Option<Elastic>,
    /// Its types, each with a value that may be empty. The host acts on [some](crate::types).
    pub types: BTreeMap<String, String>,
    /// A site's own annotations, for policies to read.
    pub labels: BTreeMap<String, String>,
    /// The group that it is a task of.
    pub group: Option<Arc<TaskGroup>>,
    /// Its part in a gang.
    pub member: Option<Arc<crate::Member>>,
}

impl Default for JobAttributes {
    fn default() -> Self {
        Self {
            name: String::new(),
            user: String::new(),
            project: String::new(),
            queue: DEFAULT_QUEUE.into(),
            priority: 0,
            retries: 0,
            start_at: None,
            begin: None,
            checkpoint: None,
            elastic: None,
            types: BTreeMap::new(),
            labels: BTreeMap::new(),
            group: None,
            member: None,
        }
    }
}

/// A job as the scheduler keeps it. Cheap to clone.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// Its id.
    pub id: JobId,
    /// When it was submitted.
    pub submitted: Time,
    /// Who owns it and how it is labelled.
    pub attributes: Arc<JobAttributes>,
    /// The ways to run it. Only a job that will never wait again may have none.
    pub alternatives: Arc<[Alternative]>,
    /// What it waits for. Neighbours in one submission that share this list are judged once.
    pub after: Arc<[Dependency]>,
    /// Where it stands.
    pub state: JobState,
    /// How often it has been started.
    pub attempts: u32,
    /// How many of those runs were preempted.
    pub evictions: u32,
    /// What a retry or a waiver by hand has left on it.
    pub pending_action: Option<PendingAction>,
}

impl Job {
    /// A waiting job with one alternative and no dependencies.
    pub fn waiting(
        id: JobId,
        submitted: Time,
        attributes: Arc<JobAttributes>,
        alternative: Alternative,
    ) -> Self {
        let (alternatives, after) = (Arc::from([alternative]), Arc::default());
        Self {
            id,
            submitted,
            attributes,
            alternatives,
            after,
            state: JobState::Waiting,
            attempts: 0,
            evictions: 0,
            pending_action: None,
        }
    }
}

/// Units that are a job's for a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Booking {
    /// When the job starts.
    pub start: Time,
    /// How long it may run.
    pub walltime: Seconds,
    /// Everything that it holds, named or implied.
    pub units: UnitSet,
    /// Which of its alternatives these units serve.
    pub alternative: u32,
}

impl Booking {
    /// When the walltime runs out.
    pub fn end(&self) -> Time {
        self.start + Time::from(self.walltime)
    }
}

/// How a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It exited with status 0.
    Succeeded,
    /// It exited otherwise, or could not be started.
    Failed,
    /// It was given up on by hand, and counts as finished.
    Waived,
    /// Someone, or a dependency that can never be met, called it off.
    Cancelled,
    /// It was stopped at its walltime.
    TimedOut,
    /// It was stopped to make room for another.
    Preempted,
    /// Whatever ran it went away without saying how it ended.
    Lost,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: [Self; 7] = [
        Self::Succeeded,
        Self::Failed,
        Self::Waived,
        Self::Cancelled,
        Self::TimedOut,
        Self::Preempted,
        Self::Lost,
    ];

    /// The word for it in files and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Waived => "waived",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed-out",
            Self::Preempted => "preempted",
            Self::Lost => "lost",
        }
    }

    /// The outcome with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|outcome| outcome.name() == name)
    }
}

/// The end of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ending {
    /// How it ended.
    pub outcome: Outcome,
    /// Its exit status, or 128 plus the signal that killed it, if it ran.
    pub exit_code: Option<i32>,
}

impl From<Outcome> for Ending {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, exit_code: None }
    }
}

/// Where a job stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobState {
    /// It is planned afresh in every cycle.
    Waiting,
    /// It is not planned until it is released.
    Held,
    /// It has units for a fixed start.
    Reserved(Booking),
    /// It holds its units until it is reported ended, even past its walltime.
    Running(Booking),
    /// It is over, unless it is retried.
    Ended(Ending),
}

impl JobState {
    /// The word for it in files and output; an ended job goes by its outcome.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Held => "held",
            Self::Reserved(_) => "reserved",
            Self::Running(_) => "running",
            Self::Ended(ending) => ending.outcome.name(),
        }
    }

    /// The units of a running or reserved job.
    pub fn booking(&self) -> Option<&Booking> {
        match self {
            Self::Reserved(booking) | Self::Running(booking) => Some(booking),
            _ => None,
        }
    }

    /// How an ended job ended.
    pub fn outcome(&self) -> Option<Outcome> {
        if let Self::Ended(ending) = self { Some(ending.outcome) } else { None }
    }

    pub(crate) fn progress(&self) -> Progress {
        match self {
            Self::Waiting | Self::Held | Self::Reserved(_) => Progress::Waiting,
            Self::Running(_) => Progress::Running,
            Self::Ended(ending) => Progress::Ended(*ending),
        }
    }
}

/// How far a job has come, as the jobs that depend on it see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has not started.
    Waiting,
    /// It runs.
    Running,
    /// It is over, unless it is retried.
    Ended(Ending),
}

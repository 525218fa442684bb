//! The hooks, as the core calls them. Nothing that a policy answers is trusted.

pub(crate) mod active;
pub(crate) mod fault;
pub(crate) mod health;
pub(crate) mod instance;
pub(crate) mod interrupt;
pub(crate) mod notes;
mod offenders;
mod search;
pub(crate) mod select;
pub(crate) mod share;
pub(crate) mod shortcuts;
pub(crate) mod subject;
pub(crate) mod watchdog;
pub(crate) mod withheld;

use std::fmt;
use std::sync::Arc;

use crate::{Board, JobId, Notes, Outcome, Progress, Seconds, Shortcuts, State, Symbol, Time};

/// A decision that a policy can make.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Hook {
    /// Sorts the queue.
    Order,
    /// Decides when jobs run.
    Place,
    /// Decides where a job runs.
    Select,
    /// Decides whether a dependency is met.
    Depend,
    /// Accepts, amends or refuses a submission.
    Admit,
    /// Learns from jobs that have ended.
    Observe,
    /// Ranks the jobs that could be evicted.
    Preempt,
    /// Divides units among elastic jobs.
    Share,
    /// Holds jobs back until a time or a condition.
    Defer,
}

impl Hook {
    /// Every hook.
    pub const ALL: [Self; 9] = [
        Self::Order,
        Self::Place,
        Self::Select,
        Self::Depend,
        Self::Admit,
        Self::Observe,
        Self::Preempt,
        Self::Share,
        Self::Defer,
    ];

    /// The word for it in files, flags and the WIT package.
    pub fn name(self) -> &'static str {
        match self {
            Self::Order => "order",
            Self::Place => "place",
            Self::Select => "select",
            Self::Depend => "depend",
            Self::Admit => "admit",
            Self::Observe => "observe",
            Self::Preempt => "preempt",
            Self::Share => "share",
            Self::Defer => "defer",
        }
    }

    /// The hook with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|hook| hook.name() == name)
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// What every policy is told about a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobSummary {
    /// The job.
    pub id: JobId,
    /// When it was submitted.
    pub submitted: Time,
    /// The walltime of its booking, or else of its first alternative.
    pub walltime: Seconds,
    /// The units that it holds, or else that its first alternative takes from an idle cluster.
    pub units: u32,
    /// Its owner.
    pub user: Symbol,
    /// Its project.
    pub project: Symbol,
    /// Its queue.
    pub queue: Symbol,
    /// Its priority.
    pub priority: i32,
    /// Whether all its dependencies are satisfied, so that it could start now.
    pub ready: bool,
}

/// A dependency, for the `depend` policy to judge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The job that waits, or the first of the tasks that wait together.
    pub job: JobId,
    /// The upstream job.
    pub on: JobId,
    /// The kind of the dependency.
    pub kind: Arc<str>,
    /// How far the upstream job has come.
    pub upstream: Progress,
}

/// What the `depend` policy says of an edge. Each is stricter than those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The job need not wait for this.
    Satisfied,
    /// Not yet, but the job may be planned behind the upstream job's booked end.
    PlanBehind,
    /// The job is not planned.
    Wait,
    /// The job is cancelled.
    Never,
}

/// Why a `defer` policy holds a job back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deferral {
    /// The time before which the job may not start, if the policy knows one.
    pub until: Option<Time>,
    /// The policy's words for the job's owner.
    pub why: Arc<str>,
}

/// The ways in which a policy call fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The policy crashed.
    Trap,
    /// It ran out of time.
    Timeout,
    /// It passed a limit on memory, tables, stack, returned data or log output.
    Limit,
    /// It tried something that policies may not do, such as sleeping.
    Forbidden,
    /// Its answer made no sense.
    BadAnswer,
    /// It asked for a booking that would have made the plan invalid.
    Refused,
    /// It returned an error of its own.
    Error,
    /// It has left the cluster idle while a job could start, and has given no reason.
    Stalled,
    /// It was not called, because it has failed too often in a row.
    SetAside,
    /// The host had something more urgent to do. That is not held against the policy.
    Interrupted,
}

impl Cause {
    /// A word for programs to tell causes apart by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Trap => "trap",
            Self::Timeout => "timeout",
            Self::Limit => "limit",
            Self::Forbidden => "forbidden",
            Self::BadAnswer => "bad-answer",
            Self::Refused => "refused",
            Self::Error => "error",
            Self::Stalled => "stalled",
            Self::SetAside => "set-aside",
            Self::Interrupted => "interrupted",
        }
    }
}

/// A policy call that came to nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The way in which it failed.
    pub cause: Cause,
    /// What happened, completing "the policy ...". May hold the policy's own text.
    pub message: String,
    /// The functions that the policy was in, innermost first, if it was stopped in one.
    pub backtrace: Vec<String>,
}

impl Failure {
    /// A failure with this cause and message.
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), backtrace: Vec::new() }
    }
}

/// A run of a job that is over, for the `observe` policies to learn from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observation {
    /// The job, as it ran.
    pub job: JobSummary,
    /// When it started.
    pub started: Time,
    /// When it ended.
    pub ended: Time,
    /// How.
    pub outcome: Outcome,
}

/// What the `admit` policy says of a submission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// It is taken as it is.
    Accept,
    /// It is taken with the changes in this JSON object, if they are valid.
    Amend(String),
    /// It is turned away with this message.
    Refuse(String),
}

/// A call's result, with its notes.
pub type Answer<T> = Result<(T, Notes), Failure>;

/// What a call is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// Its answer counts.
    #[default]
    Decision,
    /// It only shows whether the policy fails on some items.
    Probe,
    /// Likewise where it may hang, so the call is given less time.
    BriefProbe,
}

/// What all policies have in common.
pub trait Policy: Send {
    /// Its name in reports.
    fn name(&self) -> &Arc<str>;

    /// Throws away whatever the policy holds in memory. Called after every failure.
    fn discard(&mut self);

    /// What it has promised.
    fn shortcuts(&self) -> Shortcuts {
        Shortcuts::default()
    }

    /// Says what the calls from now on are for.
    fn set_purpose(&mut self, _: Purpose) {}

    /// Whether the probes of this cycle have left time for another.
    fn has_time_to_probe(&self) -> bool {
        true
    }
}

/// Sorts the queue.
pub trait Order: Policy {
    /// One score for each job. The highest goes first, and ties keep the given order.
    fn score(&mut self, state: &Arc<State>, jobs: &[JobSummary]) -> Answer<Vec<f64>>;
}

/// Decides when jobs run.
pub trait Place: Policy {
    /// Books any of `jobs`, and hands the board back whatever happens. A policy that
    /// [pulls its jobs](Shortcuts::pulls_jobs) may be given none, and finds them on the board.
    fn plan(
        &mut self,
        state: &Arc<State>,
        jobs: &[JobSummary],
        board: Box<Board>,
    ) -> (Box<Board>, Answer<()>);
}

/// Decides whether dependencies are met.
pub trait Depend: Policy {
    /// One verdict for each edge.
    fn judge(&mut self, state: &Arc<State>, edges: &[Edge]) -> Answer<Vec<Verdict>>;
}

/// Holds jobs back until a time or a condition.
pub trait Defer: Policy {
    /// One verdict for each job. With `None` the job may go.
    fn judge(&mut self, state: &Arc<State>, jobs: &[JobSummary]) -> Answer<Vec<Option<Deferral>>>;
}

/// Accepts, amends or refuses submissions.
pub trait Admit: Policy {
    /// Reviews a submission, which is a JSON object.
    fn review(&mut self, state: &Arc<State>, submission: &str) -> Answer<Admission>;
}

/// Learns from jobs that have ended.
pub trait Observe: Policy {
    /// Hears of each run once.
    fn ended(&mut self, state: &Arc<State>, observations: &[Observation]) -> Answer<()>;
}

/// Ranks the jobs that could be evicted.
pub trait Preempt: Policy {
    /// One score for each candidate. The highest goes first, and ties keep the given order.
    fn rank_victims(
        &mut self,
        state: &Arc<State>,
        needy: Option<&JobSummary>,
        candidates: &[JobSummary],
    ) -> Answer<Vec<f64>>;
}

/// Fails unless there is one answer for each question.
pub(crate) fn check_length(
    answers: usize,
    what: &str,
    questions: usize,
    of: &str,
) -> Result<(), Failure> {
    if answers == questions {
        return Ok(());
    }
    Err(Failure::new(Cause::BadAnswer, format!("returned {answers} {what} for {questions} {of}")))
}

/// Fails unless there is one number for each question.
pub(crate) fn check_scores(scores: &[f64], questions: usize, of: &str) -> Result<(), Failure> {
    check_length(scores.len(), "scores", questions, of)?;
    match scores.iter().position(|score| score.is_nan()) {
        Some(index) => Err(Failure::new(
            Cause::BadAnswer,
            format!("returned NaN as score {index} of {questions}"),
        )),
        None => Ok(()),
    }
}

/// Indexes of `scores`, highest first; ties keep their order. No score is NaN.
pub(crate) fn by_score(scores: &[f64]) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..scores.len()).collect();
    // Adding zero turns -0 into 0, which `total_cmp` would tell apart.
    indexes.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
    indexes
}

//! Why a waiting job does not run.

use std::fmt::{self, Display};
use std::sync::Arc;

use crate::{
    Breach, GangReason, Hindrance, Hook, JobId, LocalTime, Measure, Misfit, Outcome, Progress,
    RetryPause, Time,
};

const OVER_GRANT_FOR_NOW: &str =
    "is over its grant until its processes have run long enough to be evicted (eviction.min_run)";
const OVER_GRANT: &str =
    "is over its grant, but has lost too many processes with no progress (eviction.per_job)";
const NO_POLICY: &str = "was not planned, because a policy and its fallback both failed";

/// Why an advance reservation does not take place.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum Unreserved {
    #[error("its time has passed")]
    Passed,
    #[error("too few units are free then; ask for another date, or for less")]
    Taken,
    #[error("it would exceed {0}")]
    Quota(Breach),
    #[error("the jobs that it depends on are not planned to end by then")]
    NotReady,
    #[error("it could not start before its end")]
    Expired,
    #[error("past its date, it {0}")]
    Deferred(Box<Reason>),
}

/// Why a cycle gave a job no booking, or no earlier one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It would not fit even the idle cluster.
    NeverFits(Misfit),
    /// It fits the cluster, but never the units that are up.
    Unavailable,
    /// Someone put it on hold.
    Held,
    /// Its owner does not want it to start before this time.
    BeforeBegin(LocalTime),
    /// A `defer` policy holds it back.
    DeferredBy {
        /// The policy's name.
        policy: Arc<str>,
        /// When it may go, if the policy knows.
        until: Option<LocalTime>,
        /// The policy's words.
        why: Arc<str>,
    },
    /// The `defer` policy with this name failed before it judged the job.
    DeferFailed(Arc<str>),
    /// Its last attempts were over at once, and it pauses before the next.
    RetryPause(RetryPause),
    /// The engine would not start it.
    Hindered(Hindrance),
    /// Only this many tasks of its array may run at once, and others are ahead of it.
    Throttled(u32),
    /// Its queue is paused.
    Paused {
        /// What paused the queue.
        cause: Arc<str>,
    },
    /// The `depend` policy says that a dependency is not met.
    Blocked {
        /// The upstream job.
        on: JobId,
        /// The kind of the dependency.
        kind: Arc<str>,
        /// How far the upstream job has come.
        upstream: Progress,
    },
    /// It needs one of a run of tasks, and the `depend` policy accepts none of them yet.
    BlockedOnAny {
        /// The first of them.
        on: JobId,
        /// The last of them.
        through: JobId,
        /// The kind of the dependency.
        kind: Arc<str>,
    },
    /// It depends on a job that does not exist.
    UnknownUpstream(JobId),
    /// The `depend` policy failed before it judged the dependency on this job.
    Unjudged(JobId),
    /// It could be planned behind this job, but that has no booking.
    UpstreamUnplanned(JobId),
    /// It is an inner job, and no container of this name was booked before it.
    NoContainer(Arc<str>),
    /// The containers of this name never have room for it.
    ContainerFull(Arc<str>),
    /// It is of a gang.
    Gang(GangReason),
    /// Its queue has queues in it.
    NotALeaf(Arc<str>),
    /// A quota or a queue has no room for it.
    Quota(Breach),
    /// It is a reservation that does not take place.
    Unreserved(Unreserved),
    /// These jobs are being evicted from its units.
    Evicting(Arc<[JobId]>),
    /// A job on its units may not be evicted.
    Protected {
        /// That job.
        job: JobId,
        /// When it has run for long enough; `None` if it has been evicted too often.
        until: Option<Time>,
    },
    /// No more than this many jobs may be leaving at once.
    TooManyEvictions(u32),
    /// It has had others evicted this many times without starting.
    EvictedInVain(u32),
    /// The `share` policy turned the elastic job away for good, with these words.
    Refused(Arc<str>),
    /// The `share` policy gives the elastic job nothing for now, with these words.
    Ungranted(Arc<str>),
    /// The elastic job has this grant, and so no use for another process.
    Spare(u32),
    /// The elastic job has a grant for the process, but there is no room for it yet.
    NoRoom,
    /// The elastic job holds more than its grant, and the processes may not be evicted.
    OverGrant {
        /// When the next has run for long enough; `None` if the job has lost too many.
        until: Option<Time>,
    },
    /// Only this many jobs from the front of the order are planned.
    BeyondDepth(u32),
    /// The forecast has planned only this many. A real cycle may start the job all the same.
    BeyondForecast(u32),
    /// The `place` policy left it for later.
    PassedOver {
        /// The policy's name.
        policy: Arc<str>,
    },
    /// A policy fails on this job, and nothing may decide in its place.
    BreaksPolicy {
        /// The policy's hook.
        hook: Hook,
        /// Its name.
        policy: Arc<str>,
    },
    /// A policy failed, and so did its fallback.
    NoPolicy,
}

impl Reason {
    /// Without the words of a `defer` policy, which may quote what only the job's owner may see.
    pub fn for_others(&self) -> Self {
        let mut reason = self.clone();
        match &mut reason {
            Self::DeferredBy { why, .. } => *why = "".into(),
            Self::Unreserved(Unreserved::Deferred(cause)) => **cause = cause.for_others(),
            _ => {}
        }
        reason
    }

    /// The other jobs that its words name.
    pub fn jobs(&self) -> Vec<JobId> {
        match *self {
            Self::Blocked { on, .. } | Self::Unjudged(on) | Self::UpstreamUnplanned(on) => vec![on],
            Self::BlockedOnAny { on, through, .. } => vec![on, through],
            Self::Protected { job, .. } => vec![job],
            Self::Evicting(ref jobs) => jobs.iter().copied().take(1).collect(),
            _ => Vec::new(),
        }
    }

    /// Completes "job 7 ...", and calls each of its [`jobs`](Self::jobs) by the name given.
    pub fn words(&self, name: impl Fn(JobId) -> String) -> String {
        fmt::from_fn(|f| self.write(&name, f)).to_string()
    }

    /// A word for programs to tell reasons apart by.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NeverFits(_) => "never-fits",
            Self::Unavailable => "unavailable",
            Self::Held => "held",
            Self::RetryPause(_) => "retry-pause",
            Self::Throttled(_) => "throttled",
            Self::Paused { .. } => "paused",
            Self::Blocked { .. } | Self::BlockedOnAny { .. } => "blocked",
            Self::UnknownUpstream(_) => "unknown-upstream",
            Self::Unjudged(_) | Self::DeferFailed(_) => "unjudged",
            Self::UpstreamUnplanned(_) => "upstream-unplanned",
            Self::NoContainer(_) => "no-container",
            Self::ContainerFull(_) => "container-full",
            Self::Gang(reason) => reason.code(),
            Self::NotALeaf(_) => "not-a-leaf",
            Self::Quota(Breach {
                measure: Measure::Level(_) | Measure::Running | Measure::Walltime | Measure::Nodes,
                ..
            }) => "queue-max",
            Self::Quota(_) => "quota",
            Self::Unreserved(_) => "unreserved",
            Self::Evicting(_) => "evicting",
            Self::Protected { .. } => "protected",
            Self::TooManyEvictions(_) => "too-many-evictions",
            Self::EvictedInVain(_) => "evicted-in-vain",
            Self::Refused(_) | Self::Hindered(Hindrance { is_lasting: true, .. }) => "refused",
            Self::Hindered(_) => "held-back",
            Self::Ungranted(_) | Self::DeferredBy { .. } | Self::BeforeBegin(_) => "deferred",
            Self::Spare(_) => "spare",
            Self::NoRoom => "no-room",
            Self::OverGrant { .. } => "over-grant",
            Self::BeyondDepth(_) => "beyond-depth",
            Self::BeyondForecast(_) => "beyond-forecast",
            Self::PassedOver { .. } => "passed-over",
            Self::BreaksPolicy { .. } => "breaks-policy",
            Self::NoPolicy => "no-policy",
        }
    }

    fn write(&self, name: &dyn Fn(JobId) -> String, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeverFits(misfit) => misfit.fmt(f),
            Self::Unavailable => {
                f.write_str("needs units that are unavailable, with no end in sight")
            }
            Self::Held => f.write_str("is held until it is released"),
            Self::BeforeBegin(begin) => write!(f, "is deferred until {begin}, its begin time"),
            Self::DeferredBy { policy, until, why } => deferral(policy, *until, why, f),
            Self::DeferFailed(policy) => write!(f, "waits for the failed defer policy `{policy}`"),
            Self::RetryPause(pause) => pause.fmt(f),
            Self::Hindered(hindrance) => f.write_str(&hindrance.why),
            Self::Throttled(most) => write!(f, "waits its turn: its array runs {most} at a time"),
            Self::Paused { cause } => write!(f, "is in a paused queue: {cause}"),
            Self::Blocked { on, kind, upstream } => {
                write!(f, "depends on job {} ({kind}), which {upstream}", name(*on))
            }
            Self::BlockedOnAny { on, through, kind } => {
                write!(f, "depends on any one of jobs {} to {} ({kind})", name(*on), name(*through))
            }
            Self::UnknownUpstream(on) => write!(f, "depends on job {on}, which does not exist"),
            Self::Unjudged(on) => {
                write!(
                    f,
                    "depends on job {}, and the depend policy failed to judge that",
                    name(*on)
                )
            }
            Self::UpstreamUnplanned(on) => {
                write!(f, "depends on job {}, which is not planned before it", name(*on))
            }
            Self::NoContainer(name) => {
                write!(f, "needs a container named `{name}`, and none is booked before it")
            }
            Self::ContainerFull(name) => {
                write!(f, "does not fit in what is left of the container `{name}`")
            }
            Self::Gang(reason) => reason.fmt(f),
            Self::NotALeaf(queue) => {
                write!(f, "is in `{queue}`, which has queues in it; use one of those")
            }
            Self::Quota(breach) if breach.is_alone => write!(f, "alone exceeds {breach}"),
            Self::Quota(breach) => write!(f, "waits for room under {breach}"),
            Self::Unreserved(cause) => write!(f, "has no reservation: {cause}"),
            Self::Evicting(jobs) => awaited_evictions(jobs, name, f),
            Self::Protected { job, until } => protection(&name(*job), *until, f),
            Self::EvictedInVain(rounds) => vain_evictions(*rounds, f),
            Self::TooManyEvictions(most) => eviction_limit(*most, f),
            Self::Refused(why) => write!(f, "is refused: {why}"),
            Self::Ungranted(why) => write!(f, "is deferred: {why}"),
            Self::Spare(grant) => write!(f, "is spare while the grant is {grant}"),
            Self::NoRoom => f.write_str("is granted more than there is room for yet"),
            Self::OverGrant { until: Some(_) } => f.write_str(OVER_GRANT_FOR_NOW),
            Self::OverGrant { until: None } => f.write_str(OVER_GRANT),
            Self::BeyondDepth(depth) => {
                write!(f, "is behind the first {depth} jobs, which are all that are planned")
            }
            Self::BeyondForecast(depth) => {
                write!(f, "waits its turn: only the first {depth} jobs get a predicted start")
            }
            Self::PassedOver { policy } => {
                write!(f, "waits its turn: `{policy}` did not plan it yet")
            }
            Self::BreaksPolicy { hook, policy } => {
                write!(f, "is kept from the {hook} policy `{policy}`, which would fail on it")
            }
            Self::NoPolicy => f.write_str(NO_POLICY),
        }
    }
}

impl Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(&|job| job.to_string(), f)
    }
}

fn deferral(
    policy: &str,
    until: Option<LocalTime>,
    why: &str,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    write!(f, "is deferred by `{policy}`")?;
    if let Some(until) = until {
        write!(f, " until {until}")?;
    }
    if why.is_empty() { Ok(()) } else { write!(f, ": {why}") }
}

fn protection(job: &str, until: Option<Time>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    if until.is_some() {
        write!(f, "waits until job {job} has run long enough to be evicted (eviction.min_run)")
    } else {
        write!(f, "waits for job {job}, which has been evicted too often (eviction.per_job)")
    }
}

fn vain_evictions(rounds: u32, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(
        f,
        "waits for its units to be free, since it has evicted others {rounds} times and not started"
    )
}

fn eviction_limit(most: u32, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    write!(f, "waits its turn to evict, since only {most} jobs may be leaving (eviction.at_once)")
}

fn awaited_evictions(
    victims: &[JobId],
    name: &dyn Fn(JobId) -> String,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    match victims {
        [] => f.write_str("waits for an eviction"),
        [job] => write!(f, "waits for job {} to be evicted", name(*job)),
        [job, rest @ ..] => {
            write!(f, "waits for job {} and {} more to be evicted", name(*job), rest.len())
        }
    }
}

/// Completes "job 7 ...".
impl Display for RetryPause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (pause, failures) = (self.seconds(), self.failures);
        write!(
            f,
            "pauses for {pause} s, since {failures} tries in a row failed at once or did not start"
        )
    }
}

/// Completes "job 7 ...".
impl Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Waiting => f.write_str("has not started"),
            Self::Running => f.write_str("is running"),
            Self::Ended(ending) => match ending.outcome {
                Outcome::Succeeded | Outcome::Failed => f.write_str(ending.outcome.name()),
                Outcome::TimedOut => f.write_str("timed out"),
                other => write!(f, "was {}", other.name()),
            },
        }
    }
}

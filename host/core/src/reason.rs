//! Why a waiting job does not run.

use std::fmt;
use std::sync::Arc;

use crate::{JobId, Misfit, Outcome, Progress};

/// Why a cycle gave a job no booking.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It would not fit even the idle cluster.
    NeverFits(Misfit),
    /// It fits the cluster, but never the units that are up.
    Unavailable,
    /// Someone put it on hold.
    Held,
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
    /// It depends on a job that does not exist.
    UnknownUpstream(JobId),
    /// The `depend` policy failed before it judged the dependency on this job.
    Unjudged(JobId),
    /// It could be planned behind this job, but that has no booking.
    UpstreamUnplanned(JobId),
    /// The `place` policy left it for later.
    PassedOver {
        /// The policy's name.
        policy: Arc<str>,
    },
    /// A policy failed, and so did its fallback.
    NoPolicy,
}

impl Reason {
    /// A word for programs to tell reasons apart by.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NeverFits(_) => "never-fits",
            Self::Unavailable => "unavailable",
            Self::Held => "held",
            Self::Paused { .. } => "paused",
            Self::Blocked { .. } => "blocked",
            Self::UnknownUpstream(_) => "unknown-upstream",
            Self::Unjudged(_) => "unjudged",
            Self::UpstreamUnplanned(_) => "upstream-unplanned",
            Self::PassedOver { .. } => "passed-over",
            Self::NoPolicy => "no-policy",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NeverFits(misfit) => misfit.fmt(f),
            Self::Unavailable => {
                f.write_str("needs units that are unavailable, with no end in sight")
            }
            Self::Held => f.write_str("is held until it is released"),
            Self::Paused { cause } => write!(f, "is in a paused queue: {cause}"),
            Self::Blocked { on, kind, upstream } => {
                write!(f, "depends on job {on} ({kind}), which {upstream}")
            }
            Self::UnknownUpstream(on) => write!(f, "depends on job {on}, which does not exist"),
            Self::Unjudged(on) => {
                write!(f, "depends on job {on}, and the depend policy failed to judge that")
            }
            Self::UpstreamUnplanned(on) => {
                write!(f, "depends on job {on}, which is not planned before it")
            }
            Self::PassedOver { policy } => {
                write!(f, "waits its turn: `{policy}` did not plan it yet")
            }
            Self::NoPolicy => {
                f.write_str("was not planned, because a policy and its fallback both failed")
            }
        }
    }
}

/// Completes "job 7 ...".
impl fmt::Display for Progress {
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

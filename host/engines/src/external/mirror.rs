//! The jobs of an engine that decides by itself, for the daemon to show.

use std::sync::Arc;

use slotwise_core::{Ending, Seconds, Time};

use super::{Amounts, ExternalJob, Standings};

/// All that waits, runs or has lately run in an engine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mirror {
    /// Oldest first. No two have one [identity].
    pub jobs: Vec<MirroredJob>,
    /// What is missing from the jobs, in sentences for the admin.
    pub warnings: Vec<String>,
    /// What the engine's own scheduler says of the waiting jobs.
    pub standings: Standings,
}

/// A job, and how far it has come.
#[derive(Clone, Debug, PartialEq)]
pub struct MirroredJob {
    /// Once it has started, its request is what it was given.
    pub job: Arc<ExternalJob>,
    /// How far it has come.
    pub stage: Stage,
}

/// How far a mirrored job has come.
#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// It could start.
    Waiting,
    /// It cannot start or go on. The words complete "job 7 ...".
    Held(String),
    /// It was running, and the engine has stopped its processes for now.
    Suspended,
    /// It runs.
    Running(MirroredRun),
    /// It is leaving its nodes, and the engine does not say yet how it has ended.
    Completing,
    /// It has run, and is over.
    Ended(MirroredRun, MirroredEnd),
}

/// When and where a mirrored job runs.
#[derive(Clone, Debug, PartialEq)]
pub struct MirroredRun {
    /// Later than its real start by the time that it was suspended for.
    pub start: Time,
    /// Its time limit.
    pub walltime: Seconds,
    /// What it holds of each node.
    pub nodes: Vec<(String, Amounts)>,
}

/// How and when a mirrored job has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct MirroredEnd {
    /// How.
    pub ending: Ending,
    /// When.
    pub at: Time,
    /// The engine's word for it, where the ending says less.
    pub why: Option<String>,
}

/// A mirrored job's key without its count of restarts. Slurm raises that while the earlier run still
/// completes, and not all versions have it in their accounting.
pub fn identity(key: &str) -> &str {
    key.rsplit_once('.').map_or(key, |(identity, _)| identity)
}

//! A history of jobs to replay, whatever format it came from.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;
use slotwise_core::{Dependency, JobAttributes, Request, SECONDS_MAX, Seconds, TIME_MAX, Time};

use crate::cluster::GroupEntry;
use crate::skip::Skip;

/// The most jobs in one workload. The largest public logs have about ten million.
pub const JOBS_MAX: usize = 20_000_000;

/// What a job asked for.
#[derive(Clone, Debug, PartialEq)]
pub enum Size {
    /// Amounts, which a machine turns into a request in its own terms.
    Counted(Counts),
    /// A request in the terms of the cluster that it was made for.
    Requested(Request),
}

/// The amounts that a log gives for a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counts {
    /// How many processors in all.
    pub processors: u32,
    /// On how many nodes; 0 if the log does not say.
    pub nodes: u32,
    /// How many GPUs in all.
    pub gpus: u32,
    /// How much memory in all.
    pub memory_mib: u32,
}

/// What a job of Slurm's needs of its nodes. Either may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    /// Its `--constraint`.
    pub features: Box<str>,
    /// Such as `a100`.
    pub gpu_type: Box<str>,
}

impl Size {
    /// This many processors, anywhere.
    pub fn of_processors(count: i64) -> Self {
        let processors = count.clamp(0, u32::MAX.into()) as u32;
        Self::Counted(Counts { processors, ..Counts::default() })
    }

    /// How many processors it is, if that does not depend on the cluster.
    pub fn processors(&self) -> Option<u32> {
        match self {
            Self::Counted(counts) => Some(counts.processors),
            Self::Requested(_) => None,
        }
    }
}

/// A job as a log gives it, before the conventions that all formats share.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row {
    pub(crate) id: Box<str>,
    pub(crate) submitted: Time,
    pub(crate) size: Size,
    /// Not positive if there was none.
    pub(crate) limit: i64,
    pub(crate) runtime: i64,
    /// Negative if the log does not say.
    pub(crate) wait: i64,
    pub(crate) needs: Option<Arc<Needs>>,
    pub(crate) attributes: Arc<JobAttributes>,
}

/// One job of a history.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// Where it came from, as [`Workload::numbering`] counts.
    pub line: u64,
    /// What the log calls it.
    pub id: Box<str>,
    /// When it joined the queue.
    pub submitted: Time,
    /// What it asked for.
    pub size: Size,
    /// How long it asked for.
    pub walltime: Seconds,
    /// How long it ran, which is no longer than that. Policies never see it beforehand.
    pub runtime: Seconds,
    /// Whether it ran longer than its walltime in the log.
    pub is_cut: bool,
    /// Whether the log gives no time limit, so that the walltime is the runtime.
    pub is_unlimited: bool,
    /// How long it really waited, if the log says.
    pub wait: Option<Seconds>,
    /// Which nodes suit it, if not all.
    pub needs: Option<Arc<Needs>>,
    /// Its owner, project and queue.
    pub attributes: Arc<JobAttributes>,
}

impl Record {
    /// Gives it a time limit, and cuts a longer run short.
    pub fn limit_to(&mut self, walltime: Seconds) {
        (self.is_cut, self.is_unlimited) = (self.runtime > walltime, false);
        (self.walltime, self.runtime) = (walltime, self.runtime.min(walltime));
    }
}

/// Rows that were left out for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Skipped {
    /// How many.
    pub rows: u64,
    /// The place of the first, as [`Workload::numbering`] counts.
    pub first_line: u64,
}

/// How the rows of a workload are numbered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Numbering {
    /// By their lines in a text.
    #[default]
    Line,
    /// By their places in a JSON list, from 1.
    Entry,
    /// By their ids in a daemon's store.
    Job,
}

impl Numbering {
    /// The word that goes before a number.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Line => "line",
            Self::Entry => "entry",
            Self::Job => "job",
        }
    }
}

/// What a log says about the machine that it came from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Hardware {
    /// Nothing.
    #[default]
    Unknown,
    /// It had this many processors.
    Processors(u32),
    /// This many processors were busy at once, so it had no fewer.
    AtLeast(u32),
    /// Its whole shape, and the guard that its plans kept.
    Cluster(Vec<GroupEntry>, Seconds),
}

/// How a job of a history stands to others, by the log's own ids.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ties {
    /// The whole job that it is a task of, and the name of its group.
    pub group: Option<(u64, String)>,
    /// What it waited for.
    pub after: Arc<[Dependency]>,
}

/// A history of jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// The machine.
    pub hardware: Hardware,
    /// When the history begins: 0, unless its times are dates.
    pub origin: Time,
    /// The Unix time of its time 0.
    pub epoch: Time,
    /// The jobs, in the file's order.
    pub records: Vec<Record>,
    /// By id, for those of them that have any.
    pub ties: BTreeMap<u64, Ties>,
    /// The rows that cannot be replayed, by reason.
    pub skipped: BTreeMap<&'static str, Skipped>,
    /// What the numbers of rows count.
    pub numbering: Numbering,
    /// What the log lacks, and how that bends a replay of it.
    pub notes: BTreeSet<String>,
}

/// A workload is full.
#[derive(Debug, thiserror::Error)]
#[error("has more than {JOBS_MAX} jobs; replay a part of it")]
pub struct TooManyJobs;

impl Workload {
    /// Takes in a row, or counts why not. Fails only when the workload is full.
    pub(crate) fn add(&mut self, line: u64, row: Result<Row, Skip>) -> Result<(), TooManyJobs> {
        if self.records.len() == JOBS_MAX {
            return Err(TooManyJobs);
        }
        match row.and_then(check) {
            Err(skip) => self.skip(line, skip.reason()),
            Ok(Row { id, submitted, size, limit, runtime, wait, needs, attributes }) => {
                let walltime = if limit > 0 { limit } else { runtime };
                self.records.push(Record {
                    line,
                    id,
                    submitted,
                    size,
                    walltime: walltime as Seconds,
                    runtime: runtime.min(walltime) as Seconds,
                    is_cut: runtime > walltime,
                    is_unlimited: limit <= 0,
                    wait: wait.try_into().ok(),
                    needs,
                    attributes,
                });
            }
        }
        Ok(())
    }

    /// Counts a row that cannot be replayed.
    pub fn skip(&mut self, line: u64, reason: &'static str) {
        self.skipped.entry(reason).or_insert(Skipped { rows: 0, first_line: line }).rows += 1;
    }

    /// How many jobs have no time limit, and so ask for exactly their runtime.
    pub fn unlimited(&self) -> usize {
        self.records.iter().filter(|record| record.is_unlimited).count()
    }

    /// Adds a note on those jobs, if there are any.
    pub fn note_missing_limits(&mut self) {
        let (unlimited, all) = (self.unlimited(), self.records.len());
        self.notes.extend((unlimited > 0).then(|| format!(
            "the real runtime stands in for the missing time limit of {unlimited} of {all} jobs, which flatters backfilling"
        )));
    }

    pub(crate) fn begin_at_first_submission(&mut self) {
        self.origin = self.records.iter().map(|record| record.submitted).min().unwrap_or(0);
    }

    /// Why rows were skipped, one sentence for each reason.
    pub fn reasons(&self) -> impl Iterator<Item = String> {
        let noun = self.numbering.noun();
        self.skipped.iter().map(move |(reason, Skipped { rows, first_line })| {
            format!("{rows} because {reason}, first on {noun} {first_line}")
        })
    }
}

fn check(row: Row) -> Result<Row, Skip> {
    let walltime = if row.limit > 0 { row.limit } else { row.runtime };
    match row.size {
        _ if row.submitted < 0 => Err(Skip::NoSubmitTime),
        _ if row.runtime <= 0 => Err(Skip::DidNotRun),
        Size::Counted(Counts { processors: 0, .. }) => Err(Skip::NoProcessors),
        _ if row.submitted > TIME_MAX || walltime > SECONDS_MAX.into() => Err(Skip::TimeOutOfRange),
        _ => Ok(row),
    }
}

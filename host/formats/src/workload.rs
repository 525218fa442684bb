//! A history of jobs to replay, whatever format it came from.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use slotwise_core::{Profile, Seconds, Time};

/// The most jobs in one workload. The largest public logs have about ten million.
pub const JOBS_MAX: usize = 20_000_000;

/// One job of a history.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The line that it came from.
    pub line: u64,
    /// When it was submitted.
    pub submitted: Time,
    /// How many processors it asked for.
    pub processors: u32,
    /// How long it asked for.
    pub walltime: Seconds,
    /// How long it ran, which is no longer than that. Policies never see it beforehand.
    pub runtime: Seconds,
    /// Its owner, project and queue.
    pub profile: Arc<Profile>,
}

/// Rows that were left out for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Skipped {
    /// How many.
    pub rows: u64,
    /// The line of the first.
    pub first_line: u64,
}

/// A history of jobs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// The size of the machine, if the file gives it.
    pub processors: Option<u32>,
    /// The jobs, in the file's order.
    pub records: Vec<Record>,
    /// The rows that cannot be replayed, by reason.
    pub skipped: BTreeMap<&'static str, Skipped>,
}

impl Workload {
    /// Counts a row that cannot be replayed.
    pub fn skip(&mut self, line: u64, reason: &'static str) {
        self.skipped.entry(reason).or_insert(Skipped { rows: 0, first_line: line }).rows += 1;
    }

    /// Skips the jobs that need more processors than the machine has.
    pub fn fit_to(&mut self, processors: u32) {
        let too_wide: Vec<Record> =
            self.records.extract_if(.., |record| record.processors > processors).collect();
        too_wide
            .iter()
            .for_each(|record| self.skip(record.line, "the job is wider than the machine"));
    }
}

//! Where every reader puts its rows.

use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::{DEFAULT_QUEUE, JobAttributes};

use super::error::TraceError;
use crate::skip::Skip;
use crate::types::qos_types;
use crate::workload::{Row, Workload};

/// Why a log is being read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Pass {
    /// To find out whether it will do, in memory that does not grow with it. Of all its jobs, only
    /// the narrowest is kept.
    Check,
    /// To replay it.
    #[default]
    Keep,
}

#[derive(Default)]
pub(super) struct Collector {
    pub(super) pass: Pass,
    pub(super) workload: Workload,
    /// By the names in them, each followed by a byte that no text has.
    known_attributes: HashMap<Box<[u8]>, Arc<JobAttributes>>,
    key: Vec<u8>,
}

impl Collector {
    pub(super) fn new(pass: Pass) -> Self {
        Self { pass, ..Self::default() }
    }

    /// Takes in a row, or counts why not.
    pub(super) fn add(&mut self, line: u64, row: Result<Row, Skip>) -> Result<(), TraceError> {
        self.workload.add(line, row)?;
        if self.pass == Pass::Check {
            self.workload.records.sort_by_key(|record| record.size.processors());
            self.workload.records.truncate(1);
        }
        Ok(())
    }

    /// The attributes that all jobs with this name, user, project, queue and QOS share.
    pub(super) fn attributes(&mut self, names: [&str; 5]) -> Arc<JobAttributes> {
        let names = if self.pass == Pass::Check { [""; 5] } else { names };
        self.key.clear();
        for name in names {
            self.key.extend(name.as_bytes());
            self.key.push(0xff);
        }
        if let Some(known) = self.known_attributes.get(self.key.as_slice()) {
            return Arc::clone(known);
        }
        let [name, user, project, queue, qos] = names.map(String::from);
        let queue = if queue.is_empty() { DEFAULT_QUEUE.into() } else { queue };
        let types = qos_types(&qos);
        let attributes = Arc::new(JobAttributes {
            name,
            user,
            project,
            queue,
            types,
            ..JobAttributes::default()
        });
        self.known_attributes.insert(self.key.as_slice().into(), Arc::clone(&attributes));
        attributes
    }
}

/// Rounds up, so that no job shrinks to nothing or arrives early. A negative number gives -1.
pub(super) fn whole(number: f64) -> i64 {
    // A sum of fractions can be a hair over the whole number that it should be.
    if number < 0.0 { -1 } else { (number * (1.0 - 1e-14)).ceil() as i64 }
}

pub(super) fn with_jobs(workload: Workload, fix: &'static str) -> Result<Workload, TraceError> {
    if !workload.records.is_empty() {
        return Ok(workload);
    }
    match workload.reasons().collect::<Vec<_>>().join("; ") {
        reasons if reasons.is_empty() => Err(TraceError::NoJobs { fix }),
        reasons => Err(TraceError::NoUsableJob { reasons, fix }),
    }
}

//! A daemon's own jobs, from its store or from the output of `slotwise jobs --all --json`.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::sync::Arc;

use serde::Deserialize;
use slotwise_core::{JobAttributes, Seconds, Time, types};

use super::collector::{Collector, Pass, with_jobs};
use super::error::TraceError;
use super::json::{self, Each, Meter};
use crate::job::{AfterEntry, AlternativeEntry, Requests};
use crate::skip::Skip;
use crate::syntax::Length;
use crate::types::Types;
use crate::workload::{Numbering, Row, Size, Ties, Workload};

/// What a replay needs to know of a daemon's job.
#[derive(Deserialize)]
#[expect(missing_docs, reason = "the fields are those of the API's jobs")]
pub struct Entry {
    pub id: u64,
    pub name: String,
    pub user: String,
    pub project: String,
    pub queue: String,
    pub priority: i32,
    pub labels: Option<BTreeMap<String, String>>,
    #[serde(default)]
    pub types: Types,
    pub at: Option<Time>,
    pub checkpoint: Option<Seconds>,
    /// The time before which it was not to start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub begin: Option<Time>,
    pub request: String,
    pub walltime: Seconds,
    pub submitted: Time,
    pub started: Option<Time>,
    pub ended: Option<Time>,
    pub array: Option<u64>,
    pub group: Option<String>,
    #[serde(default)]
    pub after: Vec<AfterEntry>,
    #[serde(default)]
    pub placeholder: bool,
}

/// Collects a daemon's jobs into a workload.
#[derive(Default)]
pub struct History {
    jobs: Collector,
    requests: Requests,
}

impl History {
    /// Takes in a job under a number for messages, or counts why not.
    pub fn add(&mut self, number: u64, mut entry: Entry) -> Result<(), TraceError> {
        let after = entry.after.iter().map(AfterEntry::by_ids).collect::<Option<Arc<[_]>>>();
        let after = after.ok_or(TraceError::NameInAfter { job: entry.id })?;
        if entry.array.is_some() || !after.is_empty() {
            let last = self.jobs.workload.ties.last_key_value().map(|(_, ties)| &ties.after);
            let after = last.filter(|&last| *last == after).cloned().unwrap_or(after);
            let group = entry.array.map(|job| (job, entry.group.take().unwrap_or_default()));
            self.jobs.workload.ties.insert(entry.id, Ties { group, after });
        }
        let row = self.row(entry);
        self.jobs.add(number, row)
    }

    /// The workload of jobs that were numbered by their ids, if any of them is usable.
    pub fn finish(self) -> Result<Workload, TraceError> {
        with_jobs(self.numbered(Numbering::Job), "only jobs that have run and ended are replayed")
    }

    fn numbered(mut self, numbering: Numbering) -> Workload {
        self.jobs.workload.begin_at_first_submission();
        Workload { numbering, ..self.jobs.workload }
    }

    fn row(&mut self, entry: Entry) -> Result<Row, Skip> {
        if entry.placeholder {
            return Err(Skip::Placeholder);
        }
        let Entry { name, user, project, queue, priority, request, walltime, .. } = entry;
        let (ended, started) =
            (entry.ended.ok_or(Skip::NotEnded)?, entry.started.ok_or(Skip::DidNotRun)?);
        let asked = [AlternativeEntry { request, walltime: Length(walltime) }];
        let asked = self.requests.alternatives(asked).map_err(|_| Skip::BadRequest)?;
        let labels = entry.labels.unwrap_or_default();
        let (mut types, start_at, checkpoint) = (entry.types, entry.at, entry.checkpoint);
        // An empty name stands for the job's id, and a replay has ids of its own.
        if let Some(name) = types.get_mut(types::CONTAINER).filter(|name| name.is_empty()) {
            *name = entry.id.to_string();
        }
        let attributes = JobAttributes {
            name,
            user,
            project,
            queue,
            priority,
            labels,
            types,
            start_at,
            begin: entry.begin,
            checkpoint,
            retries: 0,
            group: None,
            elastic: None,
            member: None,
        };
        Ok(Row {
            id: entry.id.to_string().into(),
            submitted: entry.submitted,
            size: Size::Requested(asked[0].request.clone()),
            limit: walltime.into(),
            // A job that began and ended within one second did run.
            runtime: ended.saturating_sub(started).max(1),
            wait: started.saturating_sub(entry.submitted).max(0),
            needs: None,
            attributes: Arc::new(attributes),
        })
    }
}

pub(super) fn parse(input: impl BufRead, pass: Pass) -> Result<Workload, TraceError> {
    let mut history = History { jobs: Collector::new(pass), requests: Requests::default() };
    let meter = Meter::default();
    let add = |number, entry| {
        if pass == Pass::Check {
            history.requests = Requests::default();
            history.jobs.workload.ties.clear();
        }
        history.add(number, entry)
    };
    json::read(input, &meter, Each::new(&meter, add))?;
    Ok(history.numbered(Numbering::Entry))
}

//! The lines that say what a job or a gang was charged, once it has ended.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use slotwise_controller::Controller;
use slotwise_core::{JobId, Outcome, Time};
use slotwise_formats::text::printable;
use tracing::Level;

use crate::problem::Result;
use crate::store::{GangRecord, Store, UsageFilter, UsageGrouping, UsageSum};

const SUMMARY_TARGET: &str = "slotwise::summary";

pub(super) struct Summaries<'a> {
    pub(super) controller: &'a Controller,
    pub(super) store: &'a Store,
}

impl Summaries<'_> {
    /// For a job whose end is on disk, and that is still in memory.
    pub(super) fn log(&self, job: JobId, outcome: Outcome, ended: Time) {
        self.log_summary(job, outcome, ended);
        self.log_gang_summary(job, ended);
    }

    /// Logs what a job that has run was charged, over all its attempts.
    fn log_summary(&self, job: JobId, outcome: Outcome, ended: Time) {
        if !tracing::enabled!(target: SUMMARY_TARGET, Level::INFO) {
            return;
        }
        match self.summary(job, outcome, ended) {
            Ok(None) => {}
            Ok(Some(summary)) => {
                tracing::info!(target: SUMMARY_TARGET, "summary {}", printable(&summary.to_string()))
            }
            Err(problem) => tracing::warn!("the summary of job {job} cannot be read: {problem}"),
        }
    }

    /// Logs what a whole gang was charged, if this job is the last of it.
    fn log_gang_summary(&self, job: JobId, ended: Time) {
        let Some(job) = self.controller.state().job(job) else { return };
        let Some(gang) = job.attributes.member.as_ref().map(|member| member.gang) else { return };
        if self.controller.gang_size(gang) > 1 || job.state.outcome().is_none() {
            return;
        }
        let summary = |record: GangRecord| {
            json!({
                "gang": gang.0,
                "user": job.attributes.user,
                "project": job.attributes.project,
                "queue": job.attributes.queue,
                "state": record.state,
                "submitted": record.submitted,
                "started": record.started,
                "ended": ended,
                "used": table(&record.usage, |row| row.totals.used),
                "preempted": table(&record.usage, |row| row.totals.preempted),
                "placeholder": table(&record.usage, |row| row.totals.placeholder),
            })
        };
        match self.store.gang_record(gang).map(summary) {
            Ok(summary) => {
                tracing::info!(target: SUMMARY_TARGET, "summary {}", printable(&summary.to_string()))
            }
            Err(problem) => tracing::warn!("the summary of gang {gang} cannot be read: {problem}"),
        }
    }

    fn summary(&self, id: JobId, outcome: Outcome, ended: Time) -> Result<Option<Value>> {
        let Some(job) =
            self.controller.state().job(id).filter(|job| job.attempts > 0 && !job.is_placeholder())
        else {
            return Ok(None);
        };
        let query =
            UsageFilter { by: UsageGrouping::Job, job: Some(id.0), ..UsageFilter::default() };
        let rows = self.store.report(&query)?.rows;
        Ok(Some(json!({
            "job": id.0,
            "user": job.attributes.user,
            "project": job.attributes.project,
            "queue": job.attributes.queue,
            "state": outcome.name(),
            "submitted": job.submitted,
            "started": self.store.first_charged(id)?,
            "ended": ended,
            "used": table(&rows, |row| row.totals.used),
            "preempted": table(&rows, |row| row.totals.preempted),
            "placeholder": table(&rows, |row| row.totals.placeholder),
        })))
    }
}

/// One part of the ledger, by instance type and then by level.
fn table(rows: &[UsageSum], amount: fn(&UsageSum) -> u64) -> BTreeMap<&str, BTreeMap<&str, u64>> {
    let mut table = BTreeMap::<_, BTreeMap<_, _>>::new();
    for row in rows.iter().filter(|row| amount(row) > 0) {
        table.entry(&*row.instance_type).or_default().insert(&*row.level, amount(row));
    }
    table
}

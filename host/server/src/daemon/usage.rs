//! The daemon's side of the ledger, and of jobs that return nodes.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use slotwise_core::{Event, JobId, Outcome, Time, USAGE_RETENTION};
use slotwise_formats::shrink::find_nodes;
use slotwise_formats::text::printable;
use tracing::Level;

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::store::{Change, GangRecord};
use crate::wire::{Shrunk, UsageKey, UsageQuery, UsageRow};

const SUMMARY_TARGET: &str = "slotwise::summary";

impl Daemon {
    pub(super) fn restore_usage(&mut self) -> Result<()> {
        self.apply(self.active.generation.config.accounting.event());
        self.apply(Event::RecallUsage(
            self.store.usage_since(self.shared.now() - USAGE_RETENTION)?,
        ));
        Ok(())
    }

    pub(super) fn shrink(&mut self, job: JobId, nodes: &[String]) -> Result<Shrunk> {
        if let Some(name) = self.engine().map(|engine| engine.name()) {
            return Err(Problem::refused(format_args!(
                "on {name}, a job keeps its nodes until it ends"
            )));
        }
        let nodes = find_nodes(&self.active.cluster, nodes).map_err(Problem::not_found)?;
        if !self.known.contains_key(&job) {
            return Err(Problem::refused(format_args!(
                "job {job} has ended; only a running job can be shrunk"
            )));
        }
        let units = self.scheduler.state().held_of_nodes(job, &nodes).map_err(Problem::refused)?;
        self.scheduler
            .apply(Event::Shrink(job, units, self.shared.now()))
            .map_err(Problem::refused)?;
        self.absorb_effects_now();
        let cluster = &self.active.cluster;
        let kept = match self.unwritten.last() {
            Some(Change::Shrunk { units, .. }) => cluster.nodes_of(units),
            _ => {
                self.known.entry(job).and_modify(|known| known.is_stopping = true);
                Vec::new()
            }
        };
        Ok(Shrunk { nodes: kept.into_iter().map(|node| cluster.node_name(node).into()).collect() })
    }

    /// Logs what a job that has run was charged, over all its attempts.
    pub(super) fn log_summary(&self, job: JobId, outcome: Outcome, ended: Time) {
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
    pub(super) fn log_gang_summary(&self, job: JobId, ended: Time) {
        let Some(job) = self.scheduler.state().job(job) else { return };
        let Some(gang) = job.profile.member.as_ref().map(|member| member.gang) else { return };
        if self.gangs.size(gang.0) > 1 || job.state.outcome().is_none() {
            return;
        }
        let summary = |record: GangRecord| {
            json!({
                "gang": gang.0,
                "user": job.profile.user,
                "project": job.profile.project,
                "queue": job.profile.queue,
                "state": record.state,
                "submitted": record.submitted,
                "started": record.started,
                "ended": ended,
                "used": table(&record.usage, |row| row.used),
                "preempted": table(&record.usage, |row| row.preempted),
                "placeholder": table(&record.usage, |row| row.placeholder),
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
            self.scheduler.state().job(id).filter(|job| job.attempts > 0 && !job.is_placeholder())
        else {
            return Ok(None);
        };
        let query = UsageQuery { by: UsageKey::Job, job: Some(id.0), ..UsageQuery::default() };
        let rows = self.store.report(&query)?.rows;
        Ok(Some(json!({
            "job": id.0,
            "user": job.profile.user,
            "project": job.profile.project,
            "queue": job.profile.queue,
            "state": outcome.name(),
            "submitted": job.submitted,
            "started": self.store.first_charged(id)?,
            "ended": ended,
            "used": table(&rows, |row| row.used),
            "preempted": table(&rows, |row| row.preempted),
            "placeholder": table(&rows, |row| row.placeholder),
        })))
    }
}

/// One part of the ledger, by instance type and then by level.
fn table(rows: &[UsageRow], amount: fn(&UsageRow) -> u64) -> BTreeMap<&str, BTreeMap<&str, u64>> {
    let mut table = BTreeMap::<_, BTreeMap<_, _>>::new();
    for row in rows.iter().filter(|row| amount(row) > 0) {
        table.entry(&*row.instance_type).or_default().insert(&*row.level, amount(row));
    }
    table
}

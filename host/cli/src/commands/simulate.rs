//! `slotwise simulate`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use slotwise_formats::syntax::format_seconds;
use slotwise_sim::{FaultCount, Metrics, Replay, Stage, write_jobs_csv};

use crate::Status;
use crate::output;
use crate::policy_flags::{self, PolicyFlags};
use crate::replaying::{Coverage, progress, report_fault};
use crate::table::Table;
use crate::trace_flags::{TraceFlags, for_replay};

#[derive(Args)]
pub(crate) struct Simulate {
    #[command(flatten)]
    trace: TraceFlags,
    /// Writes each job's result to this file, in Batsim's columns
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policies: PolicyFlags,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    metrics: Metrics,
    #[serde(flatten)]
    coverage: Coverage<'a>,
    evictions: u64,
    reservations_rejected: u64,
    faults: &'a [FaultCount],
}

impl Simulate {
    pub(crate) fn execute(self) -> Result<Status> {
        let config = self.trace.config()?;
        let stage = self.trace.stage(&config)?;
        let mut policies = policy_flags::load(&self.policies.apply(for_replay(config.lineup))?)?;
        let csv = self.csv.as_deref().map(|path| self.trace.destination(path)).transpose()?;

        let (records, coverage) = (&stage.workload().records, Coverage::of(&stage));
        let progress = progress(records.len())?;
        let replay = Replay::of(&stage, &mut policies, || progress.inc(1));
        drop(progress);
        let replay = match replay {
            Ok(replay) => replay,
            Err(stalled) => {
                stalled.faults.iter().for_each(report_fault);
                output::note(format_args!("error: {stalled}"));
                return Ok(Status::Failure);
            }
        };
        if let Some(csv) = csv {
            csv.fill(|out| Ok(write_jobs_csv(out, &self.trace.name(), &stage, &replay)?))?;
        }
        let metrics = Metrics::of(records, &replay.runs, coverage.processors);
        let Replay { evictions, reservations_rejected, .. } = replay;
        let report =
            Report { metrics, coverage, evictions, reservations_rejected, faults: &replay.faults };
        if !self.json {
            report.faults.iter().for_each(report_fault);
        }
        output::either(self.json, &report, |report| render(report, &stage))?;
        Ok(Status::Success)
    }
}

fn render(
    Report { metrics, coverage, evictions, reservations_rejected, .. }: &Report<'_>,
    stage: &Stage,
) -> Table {
    let mut table = Table::new(["", ""]);
    let mut row = |name: &str, value: String| table.row([name.into(), value]);
    let wait = |seconds: i64| format!("{} ({seconds} s)", format_seconds(seconds));
    row("jobs", format!("{} on {} processors", metrics.jobs, coverage.processors));
    row("rows skipped", coverage.skipped.to_string());
    stage.workload().reasons().for_each(|reason| row("", reason));
    row("mean wait", wait(metrics.mean_wait.round() as i64));
    row("95th percentile wait", wait(metrics.p95_wait));
    row("longest wait", wait(metrics.max_wait));
    row("mean bounded slowdown", format!("{:.2}", metrics.mean_bounded_slowdown));
    row("utilisation", format!("{:.1}%", metrics.utilisation * 100.0));
    for (name, count) in
        [("evictions", evictions), ("reservations rejected", reservations_rejected)]
    {
        if *count > 0 {
            row(name, count.to_string());
        }
    }
    if let Some(fairness) = metrics.fairness {
        row("fairness among users", format!("{fairness:.2}"));
    }
    table
}

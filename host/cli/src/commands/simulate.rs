//! `slotwise simulate`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use slotwise_core::Seconds;
use slotwise_formats::audit::Audit;
use slotwise_formats::syntax::{format_seconds, parse_seconds};
use slotwise_formats::workload::Workload;
use slotwise_sim::{FaultCount, LogAuditor, Machine, Metrics, Recorded, Replay, write_jobs_csv};

use crate::Status;
use crate::audit::{self, AdmitFlag};
use crate::policy_flags::{self, PolicyFlags};
use crate::replaying::{Coverage, Destination, progress, report_fault};
use crate::table::Table;
use crate::trace_flags::{TraceFlags, for_replay};
use crate::{figures, output, scenario_replay};

#[derive(Args)]
pub(crate) struct Simulate {
    #[command(flatten)]
    trace: TraceFlags,
    /// How long each task of an OpenCue job spec runs [default: 1m]
    #[arg(long, value_name = "DURATION", value_parser = parse_seconds)]
    runtime: Option<Seconds>,
    /// Writes each job's result to this file, in Batsim's columns
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    admit: AdmitFlag,
    #[command(flatten)]
    policies: PolicyFlags,
}

#[derive(Serialize)]
struct Report<'a> {
    recorded: Option<Recorded>,
    #[serde(flatten)]
    metrics: Metrics,
    #[serde(flatten)]
    coverage: Coverage<'a>,
    evictions: u64,
    reservations_rejected: u64,
    faults: &'a [FaultCount],
    #[serde(skip_serializing_if = "Option::is_none")]
    admit: Option<&'a Audit>,
}

impl Simulate {
    pub(crate) fn execute(self) -> Result<Status> {
        let config = self.trace.config()?;
        let open_csv = || self.csv.as_deref().map(|path| self.trace.destination(path)).transpose();
        let chosen = |base| self.policies.apply(self.admit.apply(for_replay(base))?);
        if let Some((scenario, policy_config)) = self.trace.scenario(&config, self.runtime)? {
            let (policy_config, csv) = (chosen(policy_config)?, open_csv()?);
            let (workload, processors, replay) =
                scenario_replay::replay(scenario, self.trace.path(), policy_config)?;
            return self.report(&workload, processors, &replay, csv);
        }
        let refit = if self.admit.is_given() { Machine::with_cores } else { Ok };
        let setup = self.trace.setup_on(&config, refit)?;
        let policies = policy_flags::load(&chosen(config.policy_config)?)?;
        let (csv, records) = (open_csv()?, &setup.workload().records);
        let progress = progress(records.len())?;
        let look_up = |name: &str| audit::person(name, &config.admins);
        let auditor = self.admit.is_given().then(|| LogAuditor::new(&look_up));
        let replay = Replay::of(&setup, policies, auditor, &mut || progress.inc(1));
        drop(progress);
        let replay = match replay {
            Ok(replay) => replay,
            Err(stalled) => {
                for fault in &stalled.faults {
                    report_fault(fault);
                }
                output::note(format_args!("error: {stalled}"));
                return Ok(Status::Failure);
            }
        };
        self.report(setup.workload(), setup.machine().processors(), &replay, csv)
    }

    fn report(
        &self,
        workload: &Workload,
        processors: u32,
        replay: &Replay,
        csv: Option<Destination<'_>>,
    ) -> Result<Status> {
        if let Some(csv) = csv {
            csv.fill(|out| Ok(write_jobs_csv(out, &self.trace.name(), workload, replay)?))?;
        }
        let metrics = Metrics::of(&workload.records, &replay.runs, processors);
        let coverage = Coverage::new(workload, processors);
        let Replay { evictions, reservations_rejected, .. } = *replay;
        let (faults, admit) = (&replay.faults, replay.audit.as_ref());
        let admit = admit.filter(|_| self.admit.is_given());
        let recorded = Recorded::of(&workload.records, &replay.runs, processors);
        let report =
            Report { recorded, metrics, coverage, evictions, reservations_rejected, faults, admit };
        if !self.json {
            for fault in report.faults {
                report_fault(fault);
            }
        }
        output::either(self.json, &report, |report| {
            let distance =
                recorded.map(|recorded| figures::distance(&recorded, metrics.jobs, "this replay"));
            let notes = distance.into_iter().chain(admit.map(|it| audit::render(it).to_string()));
            Vec::from_iter([render(report, workload)].into_iter().chain(notes)).join("\n\n")
        })?;
        Ok(Status::Success)
    }
}

fn render(report: &Report<'_>, workload: &Workload) -> String {
    let Report { recorded, metrics, coverage, evictions, reservations_rejected, .. } = report;
    let mut counts = Table::new(["", ""]);
    let mut row = |name: &str, value: String| counts.row([name.into(), value]);
    row("jobs", format!("{} on {} processors", metrics.jobs, coverage.processors));
    row("rows skipped", coverage.skipped.to_string());
    for reason in workload.reasons() {
        row("", reason);
    }
    for (name, count) in
        [("evictions", evictions), ("reservations rejected", reservations_rejected)]
    {
        if *count > 0 {
            row(name, count.to_string());
        }
    }
    let headings = if recorded.is_some() { ["", "RECORDED", "REPLAYED"] } else { [""; 3] };
    let mut figures = Table::new(headings);
    let before = recorded.map(|recorded| spell(&recorded.metrics)).unwrap_or_default();
    for ((_, before), (name, after)) in before.into_iter().zip(spell(metrics)) {
        if !after.is_empty() {
            figures.row([name.into(), before, after]);
        }
    }
    format!("{counts}\n\n{figures}")
}

fn spell(metrics: &Metrics) -> [(&'static str, String); 6] {
    let wait = |seconds: i64| format!("{} ({seconds} s)", format_seconds(seconds));
    [
        ("mean wait", wait(metrics.mean_wait.round() as i64)),
        ("95th percentile wait", wait(metrics.p95_wait)),
        ("longest wait", wait(metrics.max_wait)),
        ("mean bounded slowdown", format!("{:.2}", metrics.mean_bounded_slowdown)),
        ("utilisation", format!("{:.1}%", metrics.utilisation * 100.0)),
        ("fairness among users", output::or_blank(metrics.fairness.map(|it| format!("{it:.2}")))),
    ]
}

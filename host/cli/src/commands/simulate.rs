//! `slotwise simulate`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use slotwise_core::SECONDS_MAX;
use slotwise_formats::policy::Lineup;
use slotwise_formats::syntax::{Length, format_seconds};
use slotwise_formats::workload::Skipped;
use slotwise_formats::{Error, swf};
use slotwise_sim::{FaultCount, Machine, Metrics, Replay};

use crate::Status;
use crate::output::{self, counted};
use crate::policy_flags::{self, PolicyFlags};
use crate::table::Table;

#[derive(Args)]
pub(crate) struct Simulate {
    /// A log in the Standard Workload Format, plain or .gz
    trace: PathBuf,
    /// The size of the machine [default: the log's MaxProcs or MaxNodes]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    processors: Option<u32>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policies: PolicyFlags,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    metrics: Metrics,
    processors: u32,
    skipped: u64,
    skipped_because: BTreeMap<&'static str, Skipped>,
    faults: Vec<FaultCount>,
}

impl Simulate {
    pub(crate) fn execute(self) -> Result<Status> {
        let bad = |message: &str| Error::new(&self.trace, message);
        let mut workload = swf::read(&self.trace)?;
        let processors = self.processors.or(workload.processors).ok_or_else(|| {
            bad("the header has neither MaxProcs nor MaxNodes; pass --processors")
        })?;
        let machine = Machine::of_processors(processors).map_err(|error| bad(&error))?;
        workload.fit_to(processors);
        if workload.records.is_empty() {
            return Err(
                bad("every job is wider than the machine; pass a larger --processors").into()
            );
        }
        // Years pass in seconds here, so a policy that is tried again every hour would never be rid of.
        let mut lineup = Lineup::default();
        lineup.limits.set_aside_at_most = Length(SECONDS_MAX);
        let mut policies = policy_flags::load(&self.policies.apply(lineup)?)?;

        let progress = ProgressBar::new(workload.records.len() as u64);
        progress.set_style(ProgressStyle::with_template(
            "{wide_bar} {human_pos} of {human_len} jobs, {eta} left",
        )?);
        let replay = Replay::of(&workload.records, &machine, &mut policies, || progress.inc(1));
        progress.finish_and_clear();
        let replay = match replay {
            Ok(replay) => replay,
            Err(stalled) => {
                stalled.faults.iter().for_each(report_fault);
                output::note(format_args!("error: {stalled}"));
                return Ok(Status::Failure);
            }
        };
        let report = Report {
            metrics: Metrics::of(&workload.records, &replay.runs, processors),
            processors,
            skipped: workload.skipped.values().map(|skipped| skipped.rows).sum(),
            skipped_because: workload.skipped,
            faults: replay.faults,
        };
        if self.json {
            output::json(&report)?;
        } else {
            report.faults.iter().for_each(report_fault);
            output::text(render(&report))?;
        }
        Ok(Status::Success)
    }
}

fn report_fault(FaultCount { first, first_at, count }: &FaultCount) {
    output::fault(first);
    output::note(format_args!(
        "    {}, first at time {first_at}",
        counted(*count as usize, "call")
    ));
}

fn render(Report { metrics, processors, skipped, skipped_because, .. }: &Report) -> Table {
    let mut table = Table::new(["", ""]);
    let mut row = |name: &str, value: String| table.row([name.into(), value]);
    row("jobs", format!("{} on {processors} processors", metrics.jobs));
    row("rows skipped", skipped.to_string());
    for (reason, Skipped { rows, first_line }) in skipped_because {
        row("", format!("{rows} because {reason}, first on line {first_line}"));
    }
    row(
        "mean wait",
        format!(
            "{} ({:.0} s)",
            format_seconds(metrics.mean_wait.round() as i64),
            metrics.mean_wait
        ),
    );
    row("longest wait", format!("{} ({} s)", format_seconds(metrics.max_wait), metrics.max_wait));
    row("mean bounded slowdown", format!("{:.2}", metrics.mean_bounded_slowdown));
    row("utilisation", format!("{:.1}%", metrics.utilisation * 100.0));
    table
}

//! `slotwise compare`.

mod contender;
mod labels;
mod race;
mod report;
mod stretches;
mod summary;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use slotwise_sim::Recorded;

use crate::output::{self, counted};
use crate::policy_flags::PolicyFlags;
use crate::replaying::{Coverage, report_fault};
use crate::trace_flags::TraceFlags;
use crate::{Status, figures};

#[derive(Args)]
#[command(after_help = "\
Policy flags apply to every set. With no --with, they are compared with the default policies, or
with those of --config. With neither, the usual bundled policies are compared.

Example:
  slotwise compare week.swf --with place=easy --with 'order=sjf place=easy' --report week.html")]
pub(crate) struct Compare {
    #[command(flatten)]
    trace: TraceFlags,
    /// One set of policies, such as 'order=sjf place=easy'; repeat it, with the baseline first.
    /// Also takes HOOK.KEY=VALUE, wait-limit=, on-failure=, limit.KEY=, config=FILE and label=
    #[arg(long, value_name = "SET")]
    with: Vec<String>,
    /// Writes charts to this file, which needs nothing but a browser
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policies: PolicyFlags,
}

#[derive(Serialize)]
struct Comparison<'a> {
    recorded: Option<Recorded>,
    jobs: usize,
    #[serde(flatten)]
    coverage: Coverage<'a>,
    results: &'a [race::Outcome],
}

impl Comparison<'_> {
    fn distance(&self) -> Option<String> {
        self.recorded
            .map(|recorded| figures::distance(&recorded, self.jobs, "the baseline's replay"))
    }

    fn render(&self, caption: &[String]) -> String {
        let mut parts = vec![
            caption.join("\n  "),
            summary::table(self.recorded.as_ref(), self.results).to_string(),
        ];
        parts.extend(self.distance());
        let varied =
            self.results.iter().filter_map(|it| Some((&*it.label, it.variation.as_ref()?)));
        let stretches = self.results[0].stretches.len();
        if stretches > 1 && varied.clone().next().is_some() {
            parts.push(format!(
                "Against the baseline, in {stretches} stretches of the log:\n{}",
                stretches::table(varied)
            ));
        }
        parts.join("\n\n")
    }
}

impl Compare {
    pub(crate) fn execute(self) -> Result<Status> {
        let config = self.trace.config()?;
        let file = self.trace.config.as_deref();
        let mut contenders = contender::all(&self.with, &self.policies, file, &config)?;
        labels::shorten(contenders.iter_mut().map(|it| &mut it.label).collect());
        let setup = self.trace.setup(&config)?;
        let jobs = setup.workload().records.len();
        let entrants = race::instance(contenders)?;
        let destination = self.report.as_deref().map(|path| -> Result<_> {
            report::check_size(jobs, entrants.len())?;
            Ok(self.trace.destination(path)?)
        });
        let destination = destination.transpose()?;

        let results = race::run(&setup, entrants)?;
        let coverage = Coverage::of(&setup);
        let mut caption = vec![format!(
            "{} on {}, {} skipped",
            counted(jobs, "job"),
            counted(coverage.processors as usize, "processor"),
            counted(coverage.skipped as usize, "row")
        )];
        caption.extend(setup.workload().reasons());
        let recorded =
            Recorded::of(&setup.workload().records, &results[0].runs, coverage.processors);
        let comparison = Comparison { recorded, jobs, coverage, results: &results };
        if let Some(destination) = destination {
            let name = self.trace.name();
            destination.fill(|out| report::write(out, &name, &caption, &setup, &comparison))?;
        }
        for result in &results {
            report_trouble(result);
        }
        output::either(self.json, &comparison, |it| it.render(&caption))?;
        Ok(Status::success_if(results.iter().all(|outcome| outcome.error.is_none())))
    }
}

fn report_trouble(outcome: &race::Outcome) {
    if outcome.has_failed() {
        output::note(format_args!("under {}:", outcome.label));
    }
    for fault in &outcome.faults {
        report_fault(fault);
    }
    if let Some(error) = &outcome.error {
        output::note(format_args!("error: {error}"));
    }
}

//! `slotwise plugin check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use bytesize::ByteSize;
use clap::Args;
use serde::Serialize;
use serde_json::Value;
use slotwise_core::{Fact, FactId, Hook};
use slotwise_formats::audit::Audit;
use slotwise_formats::facts::{FactEntry, FactValue};
use slotwise_formats::text::{excerpt, printable};
use slotwise_harness::{Answers, Finding, Kind, LongRun, Report};

use super::progress::ProgressLine;
use crate::policy_flags::{parse_hook, parse_pair};
use crate::table::Table;
use crate::{Status, output};

const MESSAGES_SHOWN: usize = 10;

#[derive(Args)]
pub(crate) struct Check {
    /// A .wasm or .lua file, or a bundled name
    plugin: String,
    /// Check only these hooks [default: all that it has, together]
    #[arg(long, value_delimiter = ',', value_parser = parse_hook)]
    hook: Vec<Hook>,
    /// Pass a setting
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    set: Vec<(String, Value)>,
    /// Give a fact that the site always has. Any other that the plugin reads comes and goes
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_fact)]
    fact: Vec<(String, FactEntry)>,
    /// Give a fact that every node always has
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_fact)]
    node_fact: Vec<(String, FactEntry)>,
    /// Change a limit of the sandbox, such as time=10s
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    limit: Vec<(String, Value)>,
    /// Generate other scenarios
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many to generate [default: 30]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    scenarios: Option<u64>,
    /// How often to call one instance of each hook [default: 10000, or fewer if calls are costly]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..=250_000))]
    calls: Option<u64>,
    /// Where the scenario of each finding is written
    #[arg(long, value_name = "FOLDER", default_value = "slotwise-output")]
    output: PathBuf,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

fn parse_fact(text: &str) -> Result<(String, FactEntry)> {
    let (key, value) = text.split_once('=').context("there is no `=` in it")?;
    let id = FactId { key: key.into(), node: None };
    id.check(&Fact { value: value.into(), expires: None })?;
    Ok((key.into(), FactEntry::Lasting(FactValue::of(value))))
}

#[derive(Serialize)]
struct Checked {
    fit: bool,
    #[serde(flatten)]
    report: Report,
    /// One for each finding.
    scenarios: Vec<PathBuf>,
}

impl Check {
    pub(super) fn execute(self) -> Result<Status> {
        let mut check = slotwise_harness::Check::of(&self.plugin);
        check.choice.settings.extend(self.set);
        if let Some(path) = check.choice.path() {
            // The scenarios that name it are written to another folder.
            check.choice.set_path(&std::path::absolute(path)?);
        }
        for (key, value) in self.limit {
            check
                .limits
                .set(&key, value)
                .map_err(|error| anyhow!("--limit {}: {error}", excerpt(&key, 40)))?;
        }
        check.hooks = self.hook;
        check.seed = self.seed;
        check.scenarios = self.scenarios.unwrap_or(check.scenarios);
        check.calls = self.calls;
        check.facts.extend(self.fact);
        check.node_facts.extend(self.node_fact);
        let mut line = ProgressLine::new()?;
        let report = check
            .run_showing(move |progress| line.show(progress))
            .map_err(|error| slotwise_formats::Error::new(Path::new(&self.plugin), error))?;
        let write = |(finding, number): (&Finding, u32)| {
            let path = self.output.join(format!("check-{}-{number}.toml", report.description.name));
            let written = std::fs::create_dir_all(&self.output)
                .and_then(|()| std::fs::write(&path, finding.scenario.to_toml()));
            written
                .with_context(|| {
                    format!("cannot write {}; choose another folder with --output", path.display())
                })
                .map(|()| path)
        };
        let scenarios = report.findings.iter().zip(1..).map(write).collect::<Result<_>>()?;
        report.unknown_keys.log();
        let checked = Checked { fit: report.is_fit(), report, scenarios };
        output::either(self.json, &checked, render)?;
        Ok(Status::success_if(checked.fit))
    }
}

fn render(Checked { fit, report, scenarios }: &Checked) -> String {
    let (description, mut table) = (&report.description, Table::new(["", ""]));
    let mut section = |name: &str, lines: Vec<String>| {
        for (index, line) in lines.iter().enumerate() {
            let name = if index == 0 { name } else { "" };
            table.row([name.into(), excerpt(line, 200)]);
        }
    };
    section(
        "plugin",
        vec![format!("{} {}", description.name, description.version), description.summary.clone()],
    );
    section("digest", vec![report.digest.to_string()]);
    section("hooks", vec![report.hooks.join(", ")]);
    let (wasi, mut imports): (Vec<String>, Vec<String>) =
        report.imports.iter().cloned().partition(|name| name.starts_with("wasi:"));
    if !wasi.is_empty() {
        let count = output::counted(wasi.len(), "interface");
        imports.push(format!("{count} of WASI, with nothing behind them"));
    }
    section("imports", imports);
    section(
        "settings",
        description.settings.iter().map(|(key, default)| format!("{key} = {default}")).collect(),
    );
    let cost = report.growth.iter().filter_map(|(hook, growth)| {
        let (jobs, fuel) = growth.fuel.last_key_value()?;
        Some(format!(
            "{hook}: {} fuel for each of {jobs} jobs, growing with their number to the power {:.1}",
            fuel / jobs,
            growth.exponent
        ))
    });
    section("answers", report.answers.iter().map(describe_answers).collect());
    section("admit", report.submissions.iter().flat_map(describe_submissions).collect());
    section("cost", cost.collect());
    section("long run", report.long_runs.iter().map(describe_long_run).collect());

    let mut paragraphs = vec![table.to_string()];
    for (finding, scenario) in report.findings.iter().zip(scenarios) {
        let label = if finding.kind.is_warning() { "warning" } else { "FOUND" };
        let command = if finding.kind == Kind::Growth { "plan" } else { "test" };
        let frames: String =
            finding.backtrace.iter().map(|frame| format!("\n    in {frame}")).collect();
        paragraphs.push(format!(
            "{label}: {}{frames}\n  see: slotwise {command} {}",
            printable(&finding.message),
            printable(&scenario.to_string_lossy())
        ));
    }
    let verdict = match (fit, report.findings.is_empty()) {
        (true, true) => "It is fit to deploy.",
        (true, false) => "It is fit to deploy only if you intend what the warnings say.",
        (false, _) => "It is not fit to deploy.",
    };
    paragraphs.push(verdict.into());
    paragraphs.join("\n\n")
}

fn describe_answers((hook, Answers { calls, refused, failed }): (&&str, &Answers)) -> String {
    let calls = output::counted(*calls as usize, "call");
    format!("{hook}: of {calls}, the host refused {refused}, and {failed} failed")
}

fn describe_submissions(Audit { jobs, refused, changed, messages, .. }: &Audit) -> Vec<String> {
    let jobs = output::counted(*jobs as usize, "submission");
    let mut lines = vec![format!("of {jobs}, {refused} refused and {changed} changed")];
    let refusals = Vec::from_iter(messages.iter().filter(|row| row.outcome == "refused"));
    for row in refusals.iter().take(MESSAGES_SHOWN) {
        let by = if row.policy.is_empty() { " by the host" } else { "" };
        lines.push(format!("{} refused{by}: {}", row.jobs, row.message));
    }
    if refusals.len() > MESSAGES_SHOWN {
        lines.push(format!("--json has {} more", refusals.len() - MESSAGES_SHOWN));
    }
    lines
}

fn describe_long_run((hook, run): (&&str, &LongRun)) -> String {
    format!(
        "{hook}: {} of one instance; {} of memory, {} of it new in the second half",
        output::counted(run.calls as usize, "call"),
        ByteSize(run.memory_bytes),
        ByteSize(run.growth_bytes),
    )
}

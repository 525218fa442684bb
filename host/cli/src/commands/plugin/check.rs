//! `slotwise plugin check`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use serde::Serialize;
use serde_json::Value;
use slotwise_core::Hook;
use slotwise_formats::text::{excerpt, printable};
use slotwise_harness::{Finding, Kind, Report};

use crate::policy_flags::{parse_hook, parse_pair};
use crate::table::Table;
use crate::{Status, output};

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
    /// Change a limit of the sandbox, such as time=10s
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    limit: Vec<(String, Value)>,
    /// Generate other scenarios
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many to generate [default: 30]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    scenarios: Option<u64>,
    /// Where the scenario of each finding is written
    #[arg(long, value_name = "FOLDER", default_value = "slotwise-output")]
    output: PathBuf,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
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
        if let Some(path) = check.choice.path() {
            // The scenarios that name it are written to another folder.
            check.choice.plugin = std::path::absolute(path)?.to_string_lossy().into_owned();
        }
        check.choice.settings.extend(self.set);
        for (key, value) in self.limit {
            check
                .limits
                .set(&key, value)
                .map_err(|error| anyhow!("--limit {}: {error}", excerpt(&key, 40)))?;
        }
        check.hooks = self.hook;
        check.seed = self.seed;
        check.scenarios = self.scenarios.unwrap_or(check.scenarios);
        let report = check
            .run()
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
    section("cost", cost.collect());

    let mut paragraphs = vec![table.to_string()];
    for (finding, scenario) in report.findings.iter().zip(scenarios) {
        let label = if finding.kind == Kind::NeedsWaitLimit { "warning" } else { "FOUND" };
        let command = if finding.kind == Kind::Growth { "plan" } else { "test" };
        let frames: String =
            finding.backtrace.iter().map(|frame| format!("\n    in {frame}")).collect();
        paragraphs.push(format!(
            "{label}: {}{frames}\n  see: slotwise {command} {}",
            printable(&finding.message),
            printable(&scenario.to_string_lossy())
        ));
    }
    paragraphs.push(if *fit { "It is fit to deploy." } else { "It is not fit to deploy." }.into());
    paragraphs.join("\n\n")
}

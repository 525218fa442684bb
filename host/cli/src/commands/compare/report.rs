//! A comparison as one HTML file that asks the network for nothing.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};
use base64::Engine;
use flate2::Compression;
use flate2::write::GzEncoder;
use minijinja::{Environment, Value, context};
use serde::Serialize;
use slotwise_core::{Seconds, Time};
use slotwise_formats::text::{excerpt, printable};
use slotwise_sim::{ReplaySetup, Run};

use super::race::Outcome;
use super::stretches::Spread;
use super::{Comparison, summary};
use crate::figures::{self, MEASURES, Measure};

macro_rules! web {
    ($($path:literal),*) => { concat!($(include_str!(concat!("../../../../../web/", $path))),*) };
}

const PAGE: &str = web!("report/report.html");
const STYLE: &str = web!("common/page.css", "report/report.css");
const MODULES: &str =
    web!("common/charts.js", "common/page.js", "report/figures.js", "report/report.js");

/// Jobs times sets. The page unpacks them all as one text, and browsers limit that to 512 MiB.
const RESULTS_MAX: usize = 8_000_000;
const NAME_CHARS_MAX: usize = 60;

/// What the charts are drawn from, column by column, since that compresses best.
#[derive(Default, Serialize)]
struct Data<'a> {
    processors: u32,
    users: Vec<String>,
    id: Vec<String>,
    /// Indexes into `users`.
    user: Vec<usize>,
    /// From the submission before, or for the first from the origin.
    gap: Vec<Time>,
    runtime: Vec<Seconds>,
    sets: Vec<Set<'a>>,
}

#[derive(Serialize)]
struct Set<'a> {
    label: &'a str,
    /// Its row in the table, whose colour it has.
    row: usize,
    wait: Vec<Time>,
    /// How many ranges of processors each job has.
    ranges: Vec<usize>,
    /// The first processor and the length of each of those ranges.
    bounds: Vec<u32>,
    /// By job, the runtimes that differ from the log's.
    cut: BTreeMap<usize, Seconds>,
    /// The runs that were evicted and begun anew: the job, its wait, its runtime and its bounds.
    earlier: Vec<(usize, Time, Seconds, Vec<u32>)>,
    has_failed: bool,
}

pub(super) fn check_size(jobs: usize, sets: usize) -> Result<()> {
    ensure!(
        jobs * sets <= RESULTS_MAX,
        "--report: {jobs} jobs times {sets} sets is over the limit of {RESULTS_MAX}; compare fewer sets, or a part of the log"
    );
    Ok(())
}

pub(super) fn write(
    out: &mut dyn Write,
    name: &str,
    caption: &[String],
    setup: &ReplaySetup,
    comparison: &Comparison<'_>,
) -> Result<()> {
    let outcomes = comparison.results;
    let recorded = comparison
        .recorded
        .map(|it| Vec::from_iter(figures::row(summary::RECORDED, Some(&it.metrics))));
    let mut packed = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(4)));
    serde_json::to_writer(&mut packed, &data(setup, outcomes))?;
    let packed = packed.into_inner().map_err(|error| error.into_error())?.finish()?;
    let values = context! {
        name => printable(name),
        caption,
        notes => comparison.coverage.notes,
        recorded,
        distance => comparison.distance(),
        stretches => outcomes[0].stretches.len(),
        titles => MEASURES.map(|measure| measure.title),
        rows => outcomes.iter().map(|outcome| row(outcome, outcomes)).collect::<Vec<_>>(),
        version => env!("CARGO_PKG_VERSION"),
        style => Value::from_safe_string(STYLE.into()),
        script => Value::from_safe_string(script()),
        data => Value::from_safe_string(base64::prelude::BASE64_STANDARD.encode(packed)),
    };
    // The name's ending is what turns escaping on.
    let page = Environment::new().render_named_str("report.html", PAGE, values)?;
    Ok(out.write_all(page.as_bytes())?)
}

fn row(outcome: &Outcome, all: &[Outcome]) -> Value {
    let costs = outcome.policies.iter().map(|cost| {
        context! {
            hook => cost.hook,
            policy => printable(&cost.policy),
            calls => cost.calls,
            time => summary::spell_cost(cost.seconds),
            each => format!("{:.1} µs", cost.seconds * 1e6 / cost.calls as f64),
            memory => format!("{:.1} MiB", cost.memory_bytes as f64 / f64::from(1 << 20)),
        }
    });
    let faults = outcome.faults.iter().map(|fault| printable(&fault.first.to_string()));
    let spread = |spread: &Spread| context! { cells => spread.cells(), verdict => spread.verdict };
    let spreads =
        outcome.variation.as_ref().map(|it| [&it.mean_wait, &it.mean_bounded_slowdown].map(spread));
    context! {
        label => outcome.label,
        spreads,
        has_failed => outcome.has_failed(),
        cells => MEASURES.map(|measure| cell(&measure, outcome, all)),
        faults => summary::faults(outcome),
        cost => summary::cost(outcome),
        costs => costs.collect::<Vec<_>>(),
        troubles => faults.chain(outcome.error.clone()).collect::<Vec<_>>(),
    }
}

/// A figure, and how it differs from the baseline's. What a fallback achieved is no policy's gain.
fn cell(measure: &Measure, outcome: &Outcome, all: &[Outcome]) -> Value {
    let [value, base] = [outcome, &all[0]].map(|it| measure.of(it.metrics.as_ref()));
    let Some(value) = value else { return context! { text => "–" } };
    let base = base.filter(|&base| base > 0.0 && !outcome.has_failed() && !all[0].has_failed());
    let ratio = base.map_or(1.0, |base| value / base);
    let change = Some(figures::change(ratio).replace('-', "−")).filter(|it| it != "0%");
    let is_gain = (ratio > 1.0) == measure.is_more_better;
    let verdict = change.as_ref().map(|_| if is_gain { "gain" } else { "loss" });
    context! { text => (measure.spell)(value), change, verdict }
}

fn bounds(run: &Run) -> impl Iterator<Item = u32> {
    run.processors.spans().iter().flat_map(|span| [span.start, span.len()])
}

fn data<'a>(setup: &ReplaySetup, outcomes: &'a [Outcome]) -> Data<'a> {
    let workload = setup.workload();
    let mut data = Data { processors: setup.machine().processors(), ..Data::default() };
    let (mut users, mut previous) = (BTreeMap::new(), workload.origin);
    for record in &workload.records {
        let user = *users.entry(&record.attributes.user).or_insert_with(|| {
            data.users.push(excerpt(&record.attributes.user, NAME_CHARS_MAX));
            data.users.len() - 1
        });
        data.id.push(excerpt(&record.id, NAME_CHARS_MAX));
        data.user.push(user);
        data.gap.push(record.submitted - previous);
        data.runtime.push(record.runtime);
        previous = record.submitted;
    }
    let finished = outcomes.iter().enumerate().filter(|(_, outcome)| outcome.error.is_none());
    for (row, outcome @ Outcome { label, runs, earlier_runs, .. }) in finished {
        let jobs = || runs.iter().zip(&workload.records);
        let cut = jobs().enumerate().filter(|(_, (run, job))| run.runtime != job.runtime);
        let earlier = |(job, run): &(usize, Run)| {
            (*job, run.start - workload.records[*job].submitted, run.runtime, bounds(run).collect())
        };
        data.sets.push(Set {
            label,
            row,
            wait: jobs().map(|(run, job)| run.start - job.submitted).collect(),
            ranges: runs.iter().map(|run| run.processors.spans().len()).collect(),
            bounds: runs.iter().flat_map(bounds).collect(),
            cut: cut.map(|(index, (run, _))| (index, run.runtime)).collect(),
            earlier: earlier_runs.iter().map(earlier).collect(),
            has_failed: outcome.has_failed(),
        });
    }
    data
}

/// The modules as one, which has no need of their imports.
fn script() -> String {
    let mut pieces = MODULES.split("\nimport ");
    let first = pieces.next();
    first.into_iter().chain(pieces.filter_map(|piece| Some(piece.split_once(';')?.1))).collect()
}

//! `slotwise jobs` and `slotwise explain`.

use anyhow::Result;
use clap::Args;
use slotwise_core::SECONDS_MAX;
use slotwise_engines::now;
use slotwise_formats::flux::ResourceSet;
use slotwise_formats::measured::Measured;
use slotwise_formats::syntax::format_seconds;
use slotwise_formats::text::excerpt;
use slotwise_formats::types::format_types;
use slotwise_server::wire::{Explanation, GroupView, JobPage, JobQuery, JobRef, JobView};

use super::standings;
use crate::client::{Client, Failed};
use crate::output::{self, or_blank, time_of_day};
use crate::table::Table;

const PAGE: u32 = 10_000;

#[derive(Args)]
pub(crate) struct Jobs {
    /// Only this job or group, task by task
    #[arg(value_name = "ID")]
    job: Option<JobRef>,
    /// Ended jobs too
    #[arg(short, long)]
    all: bool,
    /// Only this user's
    #[arg(short, long)]
    user: Option<String>,
    /// Only this queue's
    #[arg(short, long)]
    queue: Option<String>,
    /// Only those in this state, such as running or failed
    #[arg(long, value_name = "STATE")]
    only: Option<String>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub(super) fn fetch(client: &Client, mut query: JobQuery) -> Result<Vec<JobView>, Failed> {
    let mut jobs = Vec::new();
    query.limit = Some(PAGE);
    loop {
        let page: JobPage = client.call(client.get(&["jobs"]).query(&query))?;
        jobs.extend(page.jobs);
        let Some(next) = page.next else { return Ok(jobs) };
        query.after = next;
    }
}

impl Jobs {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        let Self { job, all, user, queue, only: state, json } = self;
        let folds = job.is_none();
        let jobs = fetch(client, JobQuery { job, all, user, queue, state, ..JobQuery::default() })?;
        Ok(output::either(json, &jobs, |jobs| render(jobs, folds))?)
    }
}

/// With `folds`, neighbouring tasks of a group that are in one state share a row. It shows the
/// most that any of them used.
fn render(jobs: &[JobView], folds: bool) -> Table {
    let asked = [">ID", "NAME", "USER", "QUEUE", "STATE", "REQUEST", ">WALLTIME", ">RANK", "START"];
    let used = [">TIME", ">PEAK/MEM", ">CPU/CORES", ">EXIT", "NOTE"];
    let in_slurm = standings::HEADINGS.into_iter().filter(|_| !jobs.is_empty());
    let mut table = Table::new(asked.into_iter().chain(in_slurm).chain(used));
    let are_alike = |a: &JobView, b: &JobView| {
        folds
            && a.array.is_some()
            && (a.array, &a.group, &a.state, a.exit_code)
                == (b.array, &b.group, &b.state, b.exit_code)
    };
    for tasks in jobs.chunk_by(are_alike) {
        let (job, last) = (&tasks[0], &tasks[tasks.len() - 1]);
        let program =
            job.command.as_ref().filter(|_| job.name.is_empty()).map(|command| command.join(" "));
        let measured = tasks.iter().filter_map(JobView::measured).reduce(Measured::max);
        let [memory, cpu] = measured.map(|it| it.cells()).unwrap_or_default();
        let reason = tasks.iter().find_map(|task| task.reason.as_deref());
        let asked = [
            format!(
                "{}{}",
                job.reference(),
                or_blank(last.task.filter(|_| tasks.len() > 1).map(|last| format!("-{last}")))
            ),
            excerpt(program.as_ref().unwrap_or(&job.name), 24),
            job.user.clone(),
            job.queue.clone(),
            job.state.clone(),
            excerpt(&job.request, 30),
            if job.walltime < SECONDS_MAX {
                format_seconds(job.walltime.into())
            } else {
                "none".into()
            },
            or_blank(job.overall_rank),
            or_blank(
                job.started
                    .or(job.at.filter(|_| job.state == "reserved"))
                    .map(time_of_day)
                    .or(job.predicted_start.map(|start| format!("~{}", time_of_day(start)))),
            ),
        ];
        let used = [
            or_blank(
                job.started.map(|started| format_seconds(job.ended.unwrap_or_else(now) - started)),
            ),
            memory,
            cpu,
            or_blank(job.exit_code),
            excerpt(reason.unwrap_or_default(), 100),
        ];
        table.row(asked.into_iter().chain(standings::cells(job.slurm.as_ref())).chain(used));
    }
    table
}

#[derive(Args)]
pub(crate) struct Explain {
    /// A job, or some of its tasks as ID.INDEX, ID.GROUP or ID.GROUP.NUMBER
    #[arg(value_name = "ID")]
    job: JobRef,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    /// Print only what it holds or is planned on, as Flux's R version 1
    #[arg(long, conflicts_with = "json")]
    flux_r: bool,
}

impl Explain {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        if self.flux_r {
            let request = client.get(&["jobs", &self.job.to_string(), "flux-r"]);
            return Ok(output::json(&client.call::<ResourceSet>(request)?)?);
        }
        let explanation = client.call(client.get(&["jobs", &self.job.to_string()]))?;
        Ok(output::either(self.json, &explanation, explain)?)
    }
}

fn asks_for(job: &JobView) -> String {
    if let Some(elastic) = job.elastic {
        return format!("{} for each of up to {} processes", job.request, elastic.max);
    }
    let others = job.or.iter().map(|other| (&other.request, other.walltime.0));
    let ways = [(&job.request, job.walltime)].into_iter().chain(others);
    let ways = ways
        .map(|(request, walltime)| format!("{request} for {}", format_seconds(walltime.into())));
    ways.collect::<Vec<_>>().join(", or ")
}

/// The rows of `explain` about what the job asked for and was given.
fn request_rows(job: &JobView) -> [(&'static str, Option<String>); 6] {
    [
        ("asks for", Some(asks_for(job))),
        ("types", (!job.types.is_empty()).then(|| format_types(&job.types))),
        (
            "reservation",
            job.at.map(|at| match &job.units {
                Some(units) => format!("accepted for {}, on units {units}", time_of_day(at)),
                None => format!("asked for {}", time_of_day(at)),
            }),
        ),
        ("begin", job.begin.map(time_of_day)),
        (
            "checkpoint",
            job.checkpoint.map(|delay| format!("{} ahead", format_seconds(delay.into()))),
        ),
        ("evicted for", job.evicted_by.map(|by| format!("job {by}"))),
    ]
}

/// The rows of `explain` about how the job ended.
fn ending_rows(job: &JobView) -> [(&'static str, Option<String>); 4] {
    let seconds = job.ended.zip(job.started).map_or(0, |(ended, started)| ended - started);
    [
        ("ended", job.ended.map(time_of_day)),
        ("exit code", job.exit_code.map(|code| code.to_string())),
        ("peak memory", job.measured().map(|run| run.memory())),
        ("CPU time", job.measured().map(|run| run.cpu(seconds))),
    ]
}

fn progress(GroupView { name, states, complete, peak_mib }: &GroupView) -> String {
    let counts: Vec<_> = states.iter().map(|(state, count)| format!("{count} {state}")).collect();
    let peak = or_blank(peak_mib.map(|peak| format!("; peak memory {peak} MiB")));
    format!("{name}{}: {}{peak}", if *complete { " is complete" } else { "" }, counts.join(", "))
}

fn explain(explanation: &Explanation) -> Table {
    let Explanation { job, rank, ranked, score, overdue, decided_by, generation, .. } = explanation;
    let Explanation { waits_for_names, predicted_units, remarks, .. } = explanation;
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    let rank = rank.zip(*ranked).zip(*score).map(|((rank, ranked), score)| {
        format!(
            "{rank} of {ranked}, with a score of {score}{}",
            if *overdue { ", and past the wait limit" } else { "" }
        )
    });
    let deciders =
        list(decided_by.iter().map(|(hook, policy)| format!("{hook} {policy}")).collect());
    let start = job.predicted_start.zip(predicted_units.as_ref());
    let estimate = job.predicted_start.filter(|_| job.estimated).map(|start| {
        let wait = format_seconds((start - now()).max(0));
        format!("{}, in {wait}, if every job runs for its walltime", time_of_day(start))
    });
    let pending = (job.state == "waiting")
        .then(|| "is not in the last forecast yet; ask again in a moment".to_owned());
    let heading = [
        ("job", Some(format!("{} {}", job.reference(), job.name))),
        ("state", Some(format!("{} in queue {}", job.state, job.queue))),
        ("adopted from", job.adopted.clone()),
    ];
    let standing = [
        ("because it", job.reason.clone().or(pending)),
        ("waits for", list(waits_for_names.iter().map(|job| format!("job {job}")).collect())),
        ("rank", rank),
        (
            "decided by",
            deciders
                .zip(*generation)
                .map(|(deciders, generation)| format!("{deciders}, in generation {generation}")),
        ),
        ("estimated start", estimate),
        (
            "predicted start",
            start.map(|(start, units)| {
                format!(
                    "{}, in {}, on units {units}",
                    time_of_day(start),
                    format_seconds((start - now()).max(0))
                )
            }),
        ),
        (
            "started",
            job.started.map(|started| {
                format!("{}, on units {}", time_of_day(started), or_blank(job.units.as_ref()))
            }),
        ),
    ];
    let mut table = Table::new(["", ""]);
    let remarks = remarks.iter().map(|remark| ("remark", Some(remark.clone())));
    let rows = heading
        .into_iter()
        .chain(request_rows(job))
        .chain(explanation.amendments.iter().map(|it| ("admission", Some(it.to_string()))))
        .chain(standing)
        .chain(job.slurm.iter().flat_map(standings::rows))
        .chain(ending_rows(job))
        .chain(explanation.share.iter().flat_map(super::elastic::rows))
        .chain(remarks)
        .chain(explanation.groups.iter().map(|group| ("group", Some(progress(group)))));
    for (name, value) in rows {
        if let Some(value) = value {
            table.row([name.into(), value]);
        }
    }
    table
}

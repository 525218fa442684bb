//! `slotwise report`, and the flags of `submit` for elastic jobs.

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use slotwise_server::wire::{self, Acted, ElasticTerms, JobRef, ShareView};

use crate::client::Client;
use crate::output::counted;

#[derive(Args)]
#[command(next_help_heading = "Elastic jobs")]
pub(super) struct ElasticFlags {
    /// Run up to this many processes, each with the request of -l, as the share policy grants them
    #[arg(long, value_name = "MAX", requires = "request", conflicts_with_all = ["array", "walltime", "at"])]
    elastic: Option<u32>,
    /// How many work items a process has in hand at once [default: 1]
    #[arg(long, value_name = "COUNT", requires = "elastic")]
    threads: Option<u32>,
    /// How many work items there are, until it reports otherwise
    #[arg(long, value_name = "COUNT", requires = "elastic")]
    items: Option<u64>,
}

impl ElasticFlags {
    pub(super) fn settings(&self) -> Option<ElasticTerms> {
        Some(ElasticTerms { max: self.elastic?, threads: self.threads, items: self.items })
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("news").required(true).multiple(true)))]
pub(crate) struct Report {
    /// An elastic job, or one of its processes as ID.INDEX; by default the process that calls this
    #[arg(value_name = "ID", env = "SLOTWISE_JOB_ID", hide_env_values = true)]
    job: JobRef,
    /// The work items of the whole job that are not done; at 0 it starts no more processes
    #[arg(long, value_name = "COUNT", group = "news")]
    left: Option<u64>,
    /// The mean time that an item takes
    #[arg(long, value_name = "SECONDS", group = "news", value_parser = parse_seconds)]
    item_time: Option<f64>,
    /// This process is ready for work
    #[arg(long, alias = "initialized", group = "news")]
    initialised: bool,
    /// The time that this process has spent on the items that it has in hand
    #[arg(long, value_name = "SECONDS", group = "news", value_parser = parse_seconds)]
    investment: Option<f64>,
}

/// JSON would carry what is not finite as nothing at all.
fn parse_seconds(text: &str) -> Result<f64> {
    let seconds: f64 = text.parse()?;
    ensure!(seconds.is_finite(), "give a number of seconds, such as 0.25");
    Ok(seconds)
}

impl Report {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        let Self { job, left, item_time, initialised, investment } = self;
        let report = wire::Report { left, item_time, initialised, investment };
        client.call::<Acted>(client.post(&["jobs", &job.to_string(), "report"]).json(&report))?;
        Ok(())
    }
}

/// The rows of `explain` about the whole elastic job.
pub(super) fn rows(
    ShareView { standing: it, left, item_time }: &ShareView,
) -> [(&'static str, Option<String>); 3] {
    let share = format!(
        "grant {}: {} assigned, {} pending, {} being removed",
        it.grant, it.assigned, it.pending, it.removing
    );
    let left = left.map(|left| format!("{} left", counted(left as usize, "item")));
    let work =
        Vec::from_iter(left.into_iter().chain(item_time.map(|it| format!("{it} s for an item"))));
    [
        ("share", Some(share)),
        ("the whole job", it.reason.clone()),
        ("work", (!work.is_empty()).then(|| work.join(", "))),
    ]
}

//! `slotwise plan`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Args;
use slotwise_core::{
    Booking, Cycle, JobId, JobState, SECONDS_MAX, Scheduler, Scope, State, Time, Window,
};
use slotwise_formats::flux::ResourceSet;
use slotwise_formats::scenario::{Scenario, SlurmEntry};
use slotwise_formats::text::{excerpt, printable};
use slotwise_formats::{Error, plan};

use crate::Status;
use crate::gantt::Gantt;
use crate::output::{self, counted, or_blank};
use crate::policy_flags::{self, PolicyFlags};
use crate::table::{Table, few};

#[derive(Args)]
pub(crate) struct Plan {
    /// A scenario, in TOML or JSON
    file: PathBuf,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Print only what this job is given, as Flux's R version 1
    #[arg(long, value_name = "ID", conflicts_with = "json")]
    flux_r: Option<u64>,
    #[command(flatten)]
    policies: PolicyFlags,
}

impl Plan {
    pub(crate) fn execute(self) -> Result<Status> {
        let mut scenario = Scenario::read(&self.file)?;
        let in_slurm = std::mem::take(&mut scenario.slurm);
        let (now, policy_config) =
            (scenario.now.0, self.policies.apply(scenario.policy_config(&self.file))?);
        let rulebook = scenario.rulebook().map_err(|error| Error::new(&self.file, error))?;
        for warning in &rulebook.warnings() {
            output::warning(warning);
        }
        let (state, events) =
            scenario.into_events().map_err(|error| Error::new(&self.file, error))?;
        let mut policies = policy_flags::load(&policy_config)?;

        let began = Instant::now();
        let mut scheduler = Scheduler::new(state);
        for event in events {
            scheduler.apply(event).map_err(|refusal| Error::new(&self.file, refusal))?;
        }
        let cycle = scheduler.cycle(now, &mut policies, Scope::Forecast);
        let seconds = began.elapsed().as_secs_f64();

        // The slot set takes more memory than all else, and is not needed to print the plan.
        let state = &Arc::clone(scheduler.state());
        drop(scheduler);
        for SlurmEntry { job, .. } in
            in_slurm.iter().filter(|it| state.job(JobId(it.job)).is_none())
        {
            output::warning(format_args!("`slurm` names job {job}, which is not live in `jobs`"));
        }
        let plan = plan::Plan::new(&cycle, state.cluster(), seconds);
        if let Some(job) = self.flux_r {
            for fault in &plan.faults {
                output::fault(fault);
            }
            return print_resource_set(JobId(job), &cycle, state);
        } else if self.json {
            output::json(&plan)?;
        } else {
            for fault in &plan.faults {
                output::fault(fault);
            }
            output::text(render(&plan, state, &in_slurm))?;
        }
        Ok(Status::Success)
    }
}

fn print_resource_set(job: JobId, cycle: &Cycle, state: &State) -> Result<Status> {
    if let Some(unplanned) = cycle.unplanned.iter().find(|unplanned| unplanned.job == job) {
        let (reason, code) = (printable(&unplanned.reason.to_string()), unplanned.reason.code());
        output::note(format_args!("error: job {job} is not planned ({code}): it {reason}"));
        return Ok(Status::Failure);
    }
    let placed = cycle.placements.iter().find(|placed| placed.job == job);
    let booking = placed.map(|placed| &placed.booking).or_else(|| state.job(job)?.state.booking());
    let booking =
        booking.with_context(|| format!("--flux-r: the scenario has no live job {job}"))?;
    let window = Window { start: booking.start, end: booking.end() };
    output::json(&ResourceSet::new(state.cluster(), &booking.units, window))?;
    Ok(Status::Success)
}

/// Each booking with its job, its standing, the fill of its bar and the remarks, by start.
fn rows(plan: &plan::Plan<'_>, state: &State) -> Vec<(u64, &'static str, char, Booking, String)> {
    let eviction = |job: JobId| match plan.evictions.binary_search_by_key(&job.0, |entry| entry.job)
    {
        Ok(index) => plan.evictions[index].to_string(),
        Err(_) => String::new(),
    };
    let fixed = state.booked().filter_map(|job| {
        let fill = if matches!(job.state, JobState::Running(_)) { '█' } else { '▓' };
        Some((job.id.0, job.state.name(), fill, job.state.booking()?.clone(), eviction(job.id)))
    });
    let planned = plan.placements.iter().map(|placed| {
        let (start, walltime, units) =
            (placed.start, (placed.end - placed.start) as u32, placed.units.0.clone());
        let standing =
            if start == state.now() && placed.delay.is_none() { "starts" } else { "planned" };
        (
            placed.job,
            standing,
            '▒',
            Booking { start, walltime, units, alternative: placed.alternative },
            Vec::from_iter(
                placed.delay.as_deref().into_iter().chain(placed.remarks.iter().copied()),
            )
            .join("; "),
        )
    });
    let mut rows: Vec<_> = fixed.chain(planned).collect();
    rows.sort_by_key(|(job, .., booking, _)| (booking.start, *job));
    rows
}

const SLURM_HEADINGS: [&str; 3] = [">SLURM ID", ">SLURM RANK", ">SLURM START"];

/// Gives each job's cells under those, which are empty unless the scenario is a capture of Slurm.
fn slurm_cells(entries: &[SlurmEntry]) -> impl Fn(u64) -> [String; 3] {
    let by_job: HashMap<u64, &SlurmEntry> = entries.iter().map(|it| (it.job, it)).collect();
    move |job| {
        let cells = by_job.get(&job).map(|it| {
            [it.id.clone(), or_blank(it.rank), or_blank(it.expected_start.map(|start| start.0))]
        });
        cells.unwrap_or_default()
    }
}

fn render(plan: &plan::Plan<'_>, state: &State, in_slurm: &[SlurmEntry]) -> String {
    let name = |job| {
        state.job(JobId(job)).map(|job| excerpt(&job.attributes.name, 24)).unwrap_or_default()
    };
    let (rows, in_slurm) = (rows(plan, state), slurm_cells(in_slurm));

    let gantt = Gantt::new(
        state.now(),
        rows.iter().filter_map(|(.., booking, _)| end_of(booking)).max().unwrap_or(0),
    );
    let heading = gantt.heading();
    let headings = [">JOB", "NAME", "STATE", ">START", ">END"].into_iter().chain(SLURM_HEADINGS);
    let mut booked = Table::new(headings.chain([heading.as_str(), "UNITS", "NODES", "REMARKS"]));
    let mut sections = Vec::new();
    for (job, standing, fill, booking, remarks) in &rows {
        let (cluster, window) =
            (state.cluster(), Window { start: booking.start, end: booking.end() });
        let nodes: Vec<&str> = cluster
            .nodes_of(&booking.units)
            .into_iter()
            .map(|node| cluster.node_name(node))
            .collect();
        let (times, units) = (
            [Some(window.start), end_of(booking)].map(or_blank),
            excerpt(&booking.units.to_string(), 24),
        );
        let cells = [job.to_string(), name(*job), standing.to_string()].into_iter();
        let cells = cells.chain(times).chain(in_slurm(*job));
        booked.row(cells.chain([gantt.bar(window, *fill), units, few(&nodes), remarks.clone()]));
    }
    if !rows.is_empty() {
        sections.push(booked.to_string());
    }

    let mut unplanned = Table::new(
        [">JOB", "NAME", "NOT PLANNED BECAUSE IT", "REMARKS"].into_iter().chain(SLURM_HEADINGS),
    );
    for entry in &plan.unplanned {
        let (job, remarks) = (entry.job, entry.remarks.join("; "));
        let cells = [job.to_string(), name(job), entry.reason.clone(), remarks];
        unplanned.row(cells.into_iter().chain(in_slurm(job)));
    }
    if !plan.unplanned.is_empty() {
        sections.push(unplanned.to_string());
    }

    if !plan.elastic.is_empty() {
        sections.push(shares(plan, name).to_string());
    }

    let waiting = counted(plan.placements.len() + plan.unplanned.len(), "waiting job");
    sections.push(format!(
        "Planned {} of {waiting} in {:.2} ms.",
        plan.placements.len(),
        plan.cycle_seconds * 1e3
    ));
    sections.join("\n\n")
}

/// A process of an elastic job has none.
fn end_of(booking: &Booking) -> Option<Time> {
    (booking.walltime < SECONDS_MAX).then(|| booking.end())
}

fn shares(plan: &plan::Plan<'_>, name: impl Fn(u64) -> String) -> Table {
    let mut table = Table::new([
        ">ELASTIC JOB",
        "NAME",
        ">GRANT",
        ">ASSIGNED",
        ">PENDING",
        ">REMOVING",
        "REMARKS",
    ]);
    for entry in &plan.elastic {
        let counts = [entry.grant, entry.assigned, entry.pending, entry.removing];
        let remarks = Vec::from_iter(entry.reason.iter().chain(&entry.remarks).cloned()).join("; ");
        let cells = [entry.job.to_string(), name(entry.job)].into_iter();
        table.row(cells.chain(counts.map(|count| count.to_string())).chain([remarks]));
    }
    table
}

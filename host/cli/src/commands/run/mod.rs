//! `slotwise run`.

mod report;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use slotwise_core::{Effect, Event, Hook, Policies, Refusal, Scheduler, Seconds, State};
use slotwise_engines::local::{CheckpointSignal, DEFAULT_GRACE, Hardware};
use slotwise_formats::cluster::{self, GroupEntry};
use slotwise_formats::job_file::{Command, JobFile, label};
use slotwise_formats::policy::{default_plugin, queue_tree};
use slotwise_formats::quota::Rulebook;
use slotwise_formats::syntax::parse_seconds;
use slotwise_formats::text::printable;
use slotwise_formats::{Error, outage};

use crate::policy_flags::{self, PolicyFlags};
use crate::{Status, output};
use report::render;
use session::Session;

#[derive(Args)]
pub(crate) struct Run {
    /// A file of jobs, in TOML or JSON
    file: PathBuf,
    /// Where each job's output is kept [default: a new folder in slotwise-output]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    /// The time between TERM and KILL [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_seconds)]
    grace: Option<Seconds>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policies: PolicyFlags,
}

impl Run {
    pub(crate) fn execute(self) -> Result<Status> {
        let (mut file, hardware) = (JobFile::read(&self.file)?, Hardware::detect()?);
        let mut lineup = self.policies.apply(file.lineup(&self.file))?;
        // Nobody is here to retry a failed job, so whatever it blocks would wait for good.
        lineup.each_choice(|hook, choice| {
            if hook == Hook::Depend && choice.plugin == default_plugin(hook) {
                choice.settings.entry("cancel_blocked").or_insert(true.into());
            }
        });
        if file.cluster.is_empty() {
            file.cluster.push(GroupEntry::of_shape(hardware.shape()));
        }
        let rulebook =
            file.quotas(&self.file).pin().map_err(|error| Error::new(&self.file, error))?;
        rulebook.warnings().iter().for_each(output::warning);
        let (scheduler, commands) =
            submit(file, &rulebook).map_err(|error| Error::new(&self.file, error))?;
        let mut policies = policy_flags::load(&lineup)?;
        check_dependencies(&scheduler, &mut policies)
            .map_err(|error| Error::new(&self.file, error))?;
        let folder = self
            .output_folder()
            .context("cannot make the folder for the jobs' output; choose another with --output")?;

        let grace = self.grace.unwrap_or(DEFAULT_GRACE);
        let report = Session::new(scheduler, commands, hardware, &folder, grace)?.run(policies)?;
        if self.json {
            output::json(&report)?;
        } else {
            output::text(render(&report, &folder))?;
        }
        Ok(Status::success_if(report.succeeded))
    }

    /// Earlier runs keep their output.
    fn output_folder(&self) -> std::io::Result<PathBuf> {
        if let Some(folder) = &self.output {
            return std::fs::create_dir_all(folder).map(|()| folder.clone());
        }
        let (parent, stem) = (
            Path::new("slotwise-output"),
            self.file.file_stem().unwrap_or_default().to_string_lossy(),
        );
        std::fs::create_dir_all(parent)?;
        let mut folders = (1..).map(|number| parent.join(format!("{stem}-{number}")));
        let made = folders.find_map(|folder| match std::fs::create_dir(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => None,
            made => Some(made.map(|()| folder)),
        });
        made.expect("the numbers do not run out")
    }
}

/// Refuses the whole file before anything runs, if any job of it never could.
fn submit(file: JobFile, rulebook: &Rulebook) -> Result<(Scheduler, Vec<Command>), String> {
    let (cluster, now) = (cluster::build(&file.cluster)?, slotwise_engines::now());
    let tree = queue_tree(&file.lineup(Path::new("")).queues, Some(&cluster))?;
    let outages = outage::build(&file.unavailable, &cluster)?;
    let events = [rulebook.event(&cluster, &outages), Event::SetOutages(outages)];
    let mut scheduler = Scheduler::new(State::new(Arc::new(cluster), now, 0));
    events
        .into_iter()
        .try_for_each(|event| scheduler.apply(event))
        .map_err(|refusal| refusal.to_string())?;
    let commands = file.into_commands(now)?;
    for Command { job, program } in &commands {
        if let Some(Err(cause)) = program.signal.as_deref().map(str::parse::<CheckpointSignal>) {
            return Err(format!("{}: `signal`: {cause}", label(job.id, &job.profile.name)));
        }
    }
    let jobs = Vec::from_iter(commands.iter().map(|command| command.job.clone()));
    for tasks in jobs.chunk_by(|a, b| a.whole() == b.whole()) {
        if let Some((id, obstacle)) = scheduler.first_obstacle(tasks, &tree, now) {
            let job = label(id, &tasks[0].profile.name);
            return Err(format!("{job} {}", printable(&obstacle.to_string())));
        }
    }
    let submitted = scheduler.apply(Event::Submit(jobs));
    submitted.map_err(|refusal| match &refusal {
        Refusal::Loop(ring) => {
            let first = commands
                .iter()
                .find(|command| command.job.id == ring[0])
                .map(|command| label(ring[0], &command.job.profile.name));
            format!("{}: {refusal}", first.unwrap_or_default())
        }
        _ => refusal.to_string(),
    })?;
    Ok((scheduler, commands))
}

/// A dependency that can never be met, though nothing has run yet, is a mistake in the file.
fn check_dependencies(scheduler: &Scheduler, policies: &mut Policies) -> Result<(), String> {
    let mut rehearsal = Scheduler::new(Arc::clone(scheduler.state()));
    let remarks = rehearsal.judge_dependencies(policies).remarks;
    let Some(Effect::Ended { job, reason: Some(reason), .. }) =
        rehearsal.take_effects().into_iter().next()
    else {
        return Ok(());
    };
    let name = scheduler.state().job(job).map_or("", |job| &job.profile.name);
    let remarks: String = remarks
        .iter()
        .filter(|(on, _)| *on == job)
        .map(|(_, remark)| format!("; {remark}"))
        .collect();
    Err(printable(&format!("{} could never run: it {reason}{remarks}", label(job, name))))
}

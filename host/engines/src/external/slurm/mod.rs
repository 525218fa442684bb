//! Slurm, through its command line.

mod adopted;
mod commands;
mod error;
mod gres;
mod listing;
mod order;
mod own;
mod precedence;
mod requests;
mod scripts;
mod snapshot;
mod task_list;

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use adopted::Stamp;
use error::Error;
use listing::{JobRecord, Listing, Reader, id_of};
pub use order::{OrderError, Undone, undo_order};
pub use requests::{UnevenRequest, fit_request};
use slotwise_core::{Outcome, Time};
use slotwise_formats::engine::Slurm;
use snapshot::Gates;

use super::run_table::{Hear, RunTable};
use super::{EngineCommand, News, Run, Work, pause_after};
use crate::local::EnvSource;

/// Begins every comment that slotwise writes to explain something.
const SPEAKER: &str = "slotwise: ";

type TrackedRun = super::run_table::TrackedRun<Progress>;

/// The end of a run if it has come, or why a command failed.
type Step = Result<Option<News>, Error>;

#[derive(Default)]
struct Progress {
    /// How often a command for it failed while the controller answered, and why it did last.
    refusals: Option<(u32, Error)>,
    is_moved: bool,
    is_recalled: bool,
    is_warned: bool,
    in_doubt_since: Option<Time>,
}

struct Driver {
    settings: Slurm,
    /// Begins the tag of each of this daemon's runs.
    prefix: String,
    envs: EnvSource,
    run_table: RunTable<Progress>,
}

pub(super) fn drive(
    settings: Slurm,
    origin: Time,
    envs: EnvSource,
    batches: &Receiver<Vec<EngineCommand>>,
    hear: Hear,
) {
    let poll = Duration::from_secs(settings.poll.0.max(1).into());
    let prefix = format!("slotwise-{origin}-");
    let mut driver = Driver { settings, prefix, envs, run_table: RunTable::new(hear) };
    let (mut reader, mut failures) = (Reader::default(), 0);
    loop {
        match batches.recv_timeout(if failures == 0 { poll } else { Duration::ZERO }) {
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {}
            Ok(batch) => driver.run_table.take(batch),
        }
        std::thread::sleep(reader.rest());
        for batch in batches.try_iter() {
            driver.run_table.take(batch);
        }
        if !driver.run_table.is_caught_up {
            continue;
        }
        match reader.look().and_then(|listing| driver.reconcile(listing)) {
            Ok(()) => failures = 0,
            Err(cause) => {
                driver.run_table.report_unreachable(&cause);
                std::thread::sleep(pause_after(failures));
                failures += 1;
            }
        }
    }
}

/// A run is known by this, since Slurm's ids come round again.
fn tag(prefix: &str, run: &Run) -> String {
    format!("{prefix}{}.{}-{}", run.attempt.job(), run.attempt.number(), run.start)
}

fn ending(tracked: &TrackedRun, job: &JobRecord, outcome: Outcome) -> News {
    let is_plain = ["COMPLETED", "FAILED"].contains(&job.job_state.as_str());
    let why = format!("Slurm ended its job {} as {}", job.job_id, job.job_state);
    tracked.exit(outcome, job.status(), (!is_plain).then_some(why))
}

/// A failed command is one job's trouble, unless the controller has gone.
fn excuse(cause: Error) -> Result<Error, Error> {
    if commands::is_answering() {
        tracing::warn!("{cause}");
        Ok(cause)
    } else {
        Err(cause)
    }
}

impl Driver {
    fn reconcile(&mut self, listing: &Listing) -> Result<(), Error> {
        let now = crate::now();
        if !listing.nodes.iter().any(|node| node.partitions.contains(&self.settings.partition)) {
            return Err(Error::EmptyPartition(self.settings.partition.clone()));
        }
        let gates = Gates::of(listing, &self.settings, now);
        let mut tagged = HashMap::<&str, Vec<&JobRecord>>::new();
        for job in
            listing.jobs.values().filter(|it| !self.settings.gates.contains_key(&it.partition))
        {
            let tag = Stamp::of(job).map_or(job.comment.as_str(), |stamp| stamp.tag);
            if tag.starts_with(&self.prefix) {
                tagged.entry(tag).or_default().push(job);
            }
        }
        let (mut ended, mut holders) = (Vec::new(), HashMap::new());
        for (attempt, tracked) in &mut self.run_table.runs {
            let tag = tag(&self.prefix, &tracked.run);
            let copies = tagged.remove(tag.as_str()).unwrap_or_default().into_iter();
            let job = copies
                .filter(|job| is_of(job, &tracked.run))
                .min_by_key(|job| job.outcome().is_some());
            if let Some(job) = job {
                holders.insert(job.job_id, *attempt);
            }
            match step(tracked, (&tag, job), (&self.settings, &self.envs, listing, &gates), now) {
                Ok(Some(news)) => ended.push((*attempt, news)),
                Ok(None) => {}
                Err(cause) => {
                    let count = tracked.progress.refusals.as_ref().map_or(0, |(count, _)| *count);
                    tracked.progress.refusals = Some((count + 1, excuse(cause)?));
                }
            }
        }
        for job in tagged.into_values().flatten() {
            settle_stray(job).or_else(|cause| excuse(cause).map(drop))?;
        }
        self.tend(&gates)?;
        let mut endings = Vec::new();
        for (attempt, news) in ended {
            self.run_table.runs.remove(&attempt);
            endings.push(news);
        }
        let nodes = snapshot::nodes(listing, &self.settings, (&self.run_table.runs, &holders), now);
        self.run_table
            .report(super::ClusterSnapshot { nodes, external_jobs: gates.external_jobs, mirror: None }, endings);
        Ok(())
    }

    /// Cancels the jobs in the gates that the daemon is done with, and tells others why they stay.
    fn tend(&mut self, gates: &Gates<'_>) -> Result<(), Error> {
        let RunTable { dismissed, explanations, .. } = &mut self.run_table;
        for key in dismissed.drain().filter(|key| gates.jobs.contains_key(key)) {
            commands::cancel(id_of(&key), &[]).or_else(|cause| excuse(cause).map(drop))?;
        }
        let refused =
            explanations.drain().filter_map(|(key, text)| Some((*gates.jobs.get(&key)?, text)));
        // The tasks of an array share one record, and so one comment.
        let comments =
            refused.chain(gates.unsupported.iter().map(|(job, why)| (*job, why.to_string())));
        let comments: HashMap<_, _> =
            comments.map(|(job, text)| (job.job_id, (job, text))).collect();
        for (job, text) in comments.into_values() {
            let comment = format!("{SPEAKER}{text}");
            if job.admin_comment != comment {
                commands::update(id_of(&job.key(None)), &[("AdminComment", &comment)])
                    .or_else(|cause| excuse(cause).map(drop))?;
            }
        }
        Ok(())
    }
}

/// Anyone can copy a comment, so it counts only on a job of the right user.
fn is_of(job: &JobRecord, run: &Run) -> bool {
    match &run.work {
        Work::Own(launch, _) => {
            job.user_id == launch.owner.map_or_else(|| nix::unistd::geteuid().as_raw(), |it| it.uid)
        }
        Work::Adopted(key) => Stamp::of(job).is_some_and(|stamp| stamp.key == key),
    }
}

fn step(
    tracked: &mut TrackedRun,
    (tag, job): (&str, Option<&JobRecord>),
    (settings, envs, listing, gates): (&Slurm, &EnvSource, &Listing, &Gates<'_>),
    now: Time,
) -> Step {
    let partition = &settings.partition;
    match (tracked.run.work.clone(), job) {
        (Work::Own(launch, _), Some(job)) => {
            own::follow(tracked, &launch, (job, &listing.nodes), now)
        }
        (Work::Own(launch, group), None) => {
            let name = match group.spec.name.as_str() {
                "" => format!("slotwise-{}", launch.attempt.job()),
                name => name.into(),
            };
            let flags = [("partition", partition.as_str()), ("comment", tag), ("job-name", &name)];
            let flags = flags.map(|(flag, value)| format!("--{flag}={value}")).into();
            own::begin(tracked, (&launch, &group, envs), (flags, &listing.nodes), now)
        }
        (Work::Adopted(key), job) => {
            match (job.and_then(|it| Some((Stamp::of(it)?, it))), gates.jobs.get(&key)) {
                (Some((stamp, job)), _) => adopted::follow(tracked, &stamp, job, now),
                (None, Some(job)) => adopted::begin(tracked, (&key, job), (tag, partition), now),
                (None, None) => {
                    Ok(Some(match listing.jobs.values().find(|job| job.key(None) == key) {
                        Some(job) if let Some(outcome) = job.outcome() => {
                            ending(tracked, job, outcome)
                        }
                        // It was held or moved just as it was chosen.
                        Some(_) => tracked.unstarted(),
                        None => tracked.exit(
                            Outcome::Lost,
                            None,
                            Some("Slurm no longer knows the job".into()),
                        ),
                    }))
                }
            }
        }
    }
}

/// A job with this daemon's tag, of which the daemon has no run. Either a controller has gone back
/// to an older state, and it must not run again; or it was requeued, and belongs in its gate.
fn settle_stray(job: &JobRecord) -> Result<(), Error> {
    match Stamp::of(job).filter(|stamp| stamp.key != job.key(None)) {
        _ if job.outcome().is_some() || job.is_completing() => Ok(()),
        Some(stamp) if job.is_pending() => stamp.recall(job),
        Some(_) => Ok(()),
        None => commands::cancel(&job.job_id.to_string(), &[]),
    }
}

//! Playing a scenario to its end, as a workload.

use std::collections::BTreeMap;
use std::path::Path;

use slotwise_core::{Booking, FOREVER, Fault, Job, JobId, Part, Time, Unplanned};
use slotwise_formats::audit::Audit;
use slotwise_formats::policy::PolicyConfig;
use slotwise_formats::scenario::Scenario;
use slotwise_formats::steps::Step;
use slotwise_sandbox::PolicyLoader;

use crate::player::{PlayError, PlayOptions, Player, Run};

/// What became of a scenario's jobs once nothing more was due.
#[derive(Debug)]
pub struct Played {
    /// Each job that ran, by id, with its last booking and when that run ended. Then the
    /// earlier runs of the processes of elastic jobs.
    pub runs: Vec<(Job, Booking, Time)>,
    /// The jobs that were left waiting, or were refused or cancelled before they ran, and why.
    pub unrun: Vec<(u64, String)>,
    /// How many runs were cut short to make room.
    pub evictions: u64,
    /// Every policy call that failed, with its time.
    pub faults: Vec<(Time, Fault)>,
    /// What became of the submissions.
    pub audit: Audit,
}

/// Plays the steps, and then on until nothing is due. A job that is `submitted` after `now`
/// arrives then, as if by a step. Expectations are not checked.
pub fn replay(
    mut scenario: Scenario,
    file: &Path,
    policy_config: PolicyConfig,
    policy_loader: &mut PolicyLoader,
) -> Result<Played, PlayError> {
    let (now, mut arrivals) = (scenario.now.0, BTreeMap::<Time, Step>::new());
    for job in scenario.jobs.extract_if(.., |job| job.submitted.0 > now) {
        let step = arrivals.entry(job.submitted.0).or_default();
        step.at = Some(job.submitted);
        step.submit.push(job);
    }
    let mut steps = Vec::new();
    for step in std::mem::take(&mut scenario.steps) {
        while let Some(due) =
            arrivals.first_entry().filter(|it| step.at.is_some_and(|at| *it.key() <= at.0))
        {
            steps.push(due.remove());
        }
        steps.push(step);
    }
    scenario.steps = steps.into_iter().chain(arrivals.into_values()).collect();
    scenario.only_starts = true;

    let options = PlayOptions::default();
    let mut player = Player::open(&scenario, file, policy_config, policy_loader, options)?;
    for step in &scenario.steps {
        player.play(step).map_err(|cause| PlayError::At {
            time: player.local(player.now()),
            cause: cause.into(),
        })?;
    }
    player.check_that_all_end()?;
    player.run_until(FOREVER)?;
    Ok(player.into_played())
}

impl Player<'_> {
    fn check_that_all_end(&self) -> Result<(), PlayError> {
        let (state, directory) = (self.state(), &self.script.directory);
        let is_endless = |&job: &JobId| {
            directory.work(job).is_none()
                && state.processes(job).any(|process| directory.runtime(process).is_none())
        };
        state.elastic_jobs().find(is_endless).map_or(Ok(()), |job| Err(PlayError::Endless(job)))
    }

    fn into_played(mut self) -> Played {
        let now = self.now();
        let left = self.simulation.controller.forecast(now);
        let (state, history) = (self.simulation.controller.state(), self.script.history);
        let is_real = |job: &JobId| !state.job(*job).is_some_and(Job::is_placeholder);
        // Every run of a process has done some of its job's work, so each of those counts.
        let is_process = |job| state.job(job).is_some_and(|job| job.attributes.elastic.is_some());
        let (mut last_runs, mut earlier) = (BTreeMap::new(), Vec::new());
        for Run { job, booking, end } in history.runs.into_iter().filter(|run| is_real(&run.job)) {
            let replaced = last_runs.insert(job, (booking, end.unwrap_or(now)));
            earlier.extend(replaced.filter(|_| is_process(job)).map(|run| (job, run)));
        }
        let waiting = left.unplanned.into_iter().map(|Unplanned { job, reason }| (job, reason));
        let reasons =
            waiting.chain(history.cancelled).map(|(job, reason)| (job, reason.to_string()));
        let refused =
            history.refused.into_iter().map(|(job, why)| (job, format!("was refused: {why}")));
        let unrun: BTreeMap<_, _> = reasons
            .chain(refused)
            .filter(|(job, _)| is_real(job) && !last_runs.contains_key(job))
            .collect();
        Played {
            runs: last_runs
                .into_iter()
                .chain(earlier)
                .filter_map(|(job, (booking, end))| Some((state.job(job)?.clone(), booking, end)))
                .collect(),
            unrun: unrun.into_iter().map(|(job, why)| (job.0, why)).collect(),
            evictions: history.charges.iter().filter(|it| it.part == Part::Preempted).count()
                as u64,
            faults: history.faults,
            audit: history.auditor.finish(),
        }
    }
}

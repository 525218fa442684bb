//! The questions that a check asks of one scenario.

use std::path::Path;

use slotwise_controller::Error;
use slotwise_core::{AFTER_SUCCESS, Cause, Hook, JobId, JobState, Outcome, Progress, Reason};
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::scenario::Scenario;
use slotwise_formats::steps::{Expectation, Step};
use slotwise_formats::syntax::{Length, format_seconds};
use slotwise_formats::text::excerpt;
use slotwise_sandbox::{Lookup, PolicyLoader};

use super::generate::{DAY, VICTIM};
use super::progress::Reporter;
use super::{Check, Finding, Kind};
use crate::player::{PlayError, PlayOptions, Player, Run};

pub(super) type Probed = Result<Option<Finding>, PlayError>;

/// Each of its questions is about a scenario that has no policies yet.
pub(super) struct Prober<'a> {
    pub(super) check: &'a Check,
    pub(super) policy_loader: PolicyLoader,
    pub(super) reporter: Reporter<'a>,
}

/// The expectations after the last step, or of the first cycle if there are no steps.
fn last_expectations(scenario: &mut Scenario) -> &mut Vec<Expectation> {
    scenario.steps.last_mut().map_or(&mut scenario.expect, |step| &mut step.expect)
}

pub(super) fn expecting_no_fault(scenario: &Scenario) -> Scenario {
    // Any fault fails a test, but one must expect something to pass once the fault is gone.
    let mut scenario = scenario.clone();
    last_expectations(&mut scenario).push(Expectation {
        user: Some("nobody".into()),
        usage: Some(0),
        ..Expectation::default()
    });
    scenario
}

fn expecting_state(scenario: &Scenario, job: JobId, state: &str) -> Scenario {
    let mut scenario = scenario.clone();
    last_expectations(&mut scenario).push(Expectation {
        job: Some(job.0),
        state: Some(state.into()),
        ..Expectation::default()
    });
    scenario
}

pub(super) fn open<'a>(
    scenario: &Scenario,
    policy_loader: &'a mut PolicyLoader,
    options: PlayOptions,
) -> Result<Player<'a>, PlayError> {
    let (file, options) = (Path::new(""), PlayOptions { stops_at_a_fault: true, ..options });
    Player::open(scenario, file, scenario.policy_config(file), policy_loader, options)
}

/// Plays the scenario to its end, or to its first fault.
pub(super) fn play_steps(player: &mut Player<'_>, scenario: &Scenario) -> Result<(), PlayError> {
    for step in &scenario.steps {
        if player.history().faults.is_empty() {
            player.play(step)?;
        }
    }
    Ok(())
}

fn is_invalid_amendment(refusal: &Error) -> bool {
    matches!(refusal.cause(), Error::InvalidAmendment { .. })
}

pub(super) fn invalid_amendments<'a>(
    player: &'a Player<'_>,
) -> impl Iterator<Item = (&'a JobId, &'a Error)> {
    player.history().refused.iter().filter(|(_, refusal)| is_invalid_amendment(refusal))
}

/// Whether anything went wrong in the step that was just played.
pub(super) fn has_failed(player: &Player<'_>, step: &Step) -> bool {
    let history = player.history();
    let mut refusals = step.submit.iter().filter_map(|job| history.refused.get(&JobId(job.id)));
    !history.faults.is_empty() || refusals.any(is_invalid_amendment)
}

pub(super) fn fault_in(player: &Player<'_>, scenario: &Scenario) -> Option<Finding> {
    let fault = player.history().faults_of_step().find(|it| it.failure.cause != Cause::Stalled);
    if let Some(fault) = fault {
        let hint = missing_fact(player, fault.hook, scenario).unwrap_or_default();
        let FaultEntry { hook, message, backtrace, .. } = FaultEntry::from(fault);
        let message = format!("in `{hook}` it {message}{hint}");
        let finding = Finding::new(Kind::Fault, message, expecting_no_fault(scenario));
        return Some(Finding { backtrace, ..finding });
    }
    let (&job, refusal) = invalid_amendments(player).next()?;
    let scenario = expecting_state(scenario, job, Outcome::Succeeded.name());
    Some(Finding::new(Kind::Fault, refusal.to_string(), scenario))
}

/// Names a fact that the hook has read, if the fault takes no fact to be set.
fn missing_fact(player: &Player<'_>, hook: Hook, scenario: &Scenario) -> Option<String> {
    if scenario.steps.iter().any(|step| !step.facts.is_empty() || !step.node_facts.is_empty()) {
        return None;
    }
    let lookups = player.loaded.iter().rfind(|loaded| loaded.hook == hook)?.usage.lookups();
    let (flag, key) = lookups.iter().find_map(|lookup| match lookup {
        Lookup::Fact(key) => (!scenario.facts.contains_key(key)).then_some(("--fact", key)),
        Lookup::NodeFact(key) => {
            let is_set = scenario.node_facts.values().any(|facts| facts.contains_key(key));
            (!is_set).then_some(("--node-fact", key))
        }
        Lookup::Label(_) => None,
    })?;
    let key = excerpt(key, 60);
    Some(format!(
        " (it has read the fact `{key}`, which was not set; if your site always sets it, give {flag} {key}=VALUE)"
    ))
}

pub(super) fn stall_in(player: &Player<'_>, scenario: &Scenario) -> Option<Finding> {
    let first = player.history().faults_of_step().next();
    let failure = &first.filter(|fault| fault.failure.cause == Cause::Stalled)?.failure;
    let message = format!("a job never starts, though the cluster is idle: `place` {failure}");
    Some(Finding::new(Kind::Starvation, message, expecting_no_fault(scenario)))
}

impl Prober<'_> {
    fn play(&mut self, scenario: &Scenario) -> Result<Player<'_>, PlayError> {
        self.play_with(scenario, PlayOptions::default())
    }

    fn play_with(
        &mut self,
        scenario: &Scenario,
        options: PlayOptions,
    ) -> Result<Player<'_>, PlayError> {
        self.reporter.advance();
        let mut player = open(scenario, &mut self.policy_loader, options)?;
        play_steps(&mut player, scenario)?;
        Ok(player)
    }

    pub(super) fn fault(&mut self, scenario: &Scenario) -> Probed {
        let scenario = &self.check.cast(scenario)?;
        Ok(fault_in(&self.play(scenario)?, scenario))
    }

    /// A job that is refused, as an example of all.
    pub(super) fn refusal(&mut self, scenario: &Scenario) -> Probed {
        let scenario = &self.check.cast(scenario)?;
        let player = self.play(scenario)?;
        Ok(player.history().refused.first_key_value().map(|(&job, _)| {
            let message = "every generated submission was refused, so nothing shows that `admit` accepts any job; give it the settings or facts that let some in";
            let scenario = expecting_state(scenario, job, Outcome::Succeeded.name());
            Finding::new(Kind::RefusesAll, message.into(), scenario)
        }))
    }

    /// A job that is deferred to the end, as an example of all.
    pub(super) fn deferral(&mut self, scenario: &Scenario) -> Probed {
        let scenario = &self.check.cast(scenario)?;
        let player = self.play(scenario)?;
        let deferred = player.state().queued().find_map(|job| match player.reason(job.id)? {
            reason @ Reason::DeferredBy { .. } => Some((job.id, reason)),
            _ => None,
        });
        Ok(deferred.map(|(job, reason)| {
            let message = format!(
                "no generated job ever started: job {job} {reason}; give `defer` the settings or facts that let some go"
            );
            let scenario = expecting_state(scenario, job, Outcome::Succeeded.name());
            Finding::new(Kind::DefersAll, message, scenario)
        }))
    }

    /// A job that is still waiting on an idle cluster, with nothing else in its way.
    pub(super) fn stall(&mut self, scenario: &Scenario) -> Probed {
        let scenario = &self.check.cast(scenario)?;
        let player = self.play(scenario)?;
        if let Some(stall) = stall_in(&player, scenario) {
            return Ok(Some(stall));
        }
        let is_excused = |job| match player.reason(job) {
            Some(Reason::Blocked { kind, upstream: Progress::Ended(ending), .. }) => {
                ending.outcome != Outcome::Succeeded || &**kind != AFTER_SUCCESS
            }
            // A policy that names no time may be waiting for a fact, which no check can guess.
            Some(Reason::PassedOver { .. } | Reason::DeferredBy { until: Some(_), .. }) | None => {
                false
            }
            Some(_) => true,
        };
        let state = player.state();
        let is_long_idle = state.booked().len() == 0
            && scenario
                .steps
                .last()
                .is_some_and(|step| step.at.is_some_and(|at| at.0 >= scenario.now.0 + 100 * DAY));
        let stalled = state
            .queued()
            .find(|job| job.state == JobState::Waiting && is_long_idle && !is_excused(job.id));
        Ok(stalled.map(|job| {
            let why = player
                .reason(job.id)
                .map_or_else(|| "is always booked for later".into(), Reason::to_string);
            let message =
                format!("job {} never starts, though the cluster is idle: it {why}", job.id);
            Finding::new(
                Kind::Starvation,
                message,
                expecting_state(scenario, job.id, Outcome::Succeeded.name()),
            )
        }))
    }

    /// A wide job that smaller ones keep passing.
    pub(super) fn overtaking(&mut self, stream: &Scenario) -> Probed {
        let stream = &self.check.cast(stream)?;
        let mut guarded = stream.clone();
        guarded.policy.wait_limit = Some(Length(DAY as u32));
        let cases = [
            (
                &guarded,
                Kind::Starvation,
                "even the host's wait limit does not help; book the first job that must wait",
            ),
            (
                stream,
                Kind::NeedsWaitLimit,
                "set `wait_limit` where this policy runs, or let waiting raise a score",
            ),
        ];
        for (scenario, kind, fix) in cases {
            let player = self.play(scenario)?;
            // A job that `defer` holds back is not being passed.
            let is_deferred = matches!(player.reason(VICTIM), Some(Reason::DeferredBy { .. }));
            let victim = player.state().job(VICTIM);
            if !is_deferred && victim.is_some_and(|job| job.state == JobState::Waiting) {
                let (passed, waited) = (
                    player.history().runs.iter().filter(|run| run.job > VICTIM).count(),
                    format_seconds(player.now()),
                );
                let message = format!(
                    "a job for the whole cluster still waits after {waited}, while {passed} later ones have run: {fix}"
                );
                return Ok(Some(Finding::new(
                    kind,
                    message,
                    expecting_state(scenario, VICTIM, Outcome::Succeeded.name()),
                )));
            }
        }
        Ok(None)
    }

    pub(super) fn forgetfulness(&mut self, scenario: &Scenario) -> Probed {
        let mut scenario = self.check.cast(scenario)?;
        let usual = self.play(&scenario)?.script.history.runs;
        let options = PlayOptions { is_always_fresh: true, ..PlayOptions::default() };
        let fresh = self.play_with(&scenario, options)?;
        Ok(first_difference(&usual, &fresh.history().runs).map(|job| {
            *last_expectations(&mut scenario) = fresh.describe(&[job].into());
            let message = format!(
                "job {job} runs otherwise if the instance is new, as it is after a swap, a restart or a fault; keep in `notes` whatever must last"
            );
            Finding::new(Kind::Forgetful, message, scenario)
        }))
    }

    pub(super) fn false_promise(&mut self, scenario: &Scenario) -> Probed {
        let scenario = self.check.cast(scenario)?;
        let mut hasty = Scenario { only_starts: true, ..scenario.clone() };
        let runs = self.play(&hasty)?.script.history.runs;
        let usual = self.play(&scenario)?;
        Ok(first_difference(&runs, &usual.history().runs).map(|job| {
            *last_expectations(&mut hasty) = usual.describe(&[job].into());
            let message = format!(
                "job {job} runs otherwise in a daemon or a replay, which take the plugin's `shortcuts`, than in a forecast; list only those that hold"
            );
            Finding::new(Kind::FalseShortcut, message, hasty)
        }))
    }

    pub(super) fn fuel(&mut self, scenario: &Scenario, hook: Hook) -> Result<u64, PlayError> {
        let player = self.play(&self.check.cast(scenario)?)?;
        let loaded = player.loaded.iter().rfind(|loaded| loaded.hook == hook);
        Ok(loaded.map_or(0, |loaded| loaded.usage.fuel()))
    }
}

/// A job that did not run as it was expected to.
fn first_difference(runs: &[Run], expected: &[Run]) -> Option<JobId> {
    let is_among =
        |run: &Run| runs.iter().any(|it| (it.job, &it.booking) == (run.job, &run.booking));
    let missing = expected.iter().find(|run| !is_among(run));
    Some(missing.or_else(|| runs.iter().find(|run| !expected.contains(run)))?.job)
}

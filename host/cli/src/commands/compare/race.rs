//! Replaying one workload under several sets of policies, on all cores.

use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Context, Result};
use serde::Serialize;
use slotwise_formats::policy::Limits;
use slotwise_sandbox::{ActivePolicies, LoadedPolicy, PolicyLoader, THREAD_STACK_BYTES};
use slotwise_sim::{FaultCount, Metrics, Replay, ReplaySetup, Run};

use super::contender::Contender;
use crate::policy_flags::policy_loader;
use crate::replaying::progress;

/// A contender with its own instances of its policies.
pub(super) struct Entrant {
    label: String,
    active_policies: ActivePolicies,
}

/// What came of one set of policies. It has either metrics and runs, or an error.
#[derive(Serialize)]
pub(super) struct Outcome {
    pub(super) label: String,
    #[serde(flatten)]
    pub(super) metrics: Option<Metrics>,
    pub(super) error: Option<String>,
    pub(super) faults: Vec<FaultCount>,
    pub(super) policies: Vec<Cost>,
    #[serde(skip)]
    pub(super) runs: Vec<Run>,
}

/// What one policy cost over a whole replay.
#[derive(Serialize)]
pub(super) struct Cost {
    pub(super) hook: &'static str,
    pub(super) policy: String,
    pub(super) calls: u64,
    pub(super) seconds: f64,
    pub(super) memory_bytes: u64,
}

impl From<&LoadedPolicy> for Cost {
    fn from(LoadedPolicy { hook, choice, usage, .. }: &LoadedPolicy) -> Self {
        Self {
            hook: hook.name(),
            policy: choice.plugin.clone(),
            calls: usage.calls(),
            seconds: usage.time().as_secs_f64(),
            memory_bytes: usage.memory_bytes(),
        }
    }
}

/// Loads everything first, so that a misspelt name is found before any long replay.
pub(super) fn instance(contenders: Vec<Contender>) -> Result<Vec<Entrant>> {
    let mut loaders: Vec<(Limits, PolicyLoader)> = Vec::new();
    let instance = |Contender { label, policy_config }| {
        let known = loaders.iter().position(|(limits, _)| *limits == policy_config.limits);
        let index = known.unwrap_or(loaders.len());
        if known.is_none() {
            loaders.push((policy_config.limits, policy_loader(policy_config.limits)?));
        }
        let active_policies = loaders[index]
            .1
            .instantiate(&policy_config)
            .with_context(|| format!("in `{label}`"))?;
        Ok(Entrant { label, active_policies })
    };
    contenders.into_iter().map(instance).collect()
}

/// The outcomes, in the order of the entrants.
pub(super) fn run(setup: &ReplaySetup, entrants: Vec<Entrant>) -> Result<Vec<Outcome>> {
    let progress = progress(setup.workload().records.len() * entrants.len())?;
    let workers = thread::available_parallelism().map_or(1, usize::from).min(entrants.len());
    let waiting = Mutex::new(entrants.into_iter().enumerate());
    let work = || {
        let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
        let replay = |(index, entrant)| (index, replay(setup, entrant, || progress.inc(1)));
        std::iter::from_fn(next).map(replay).collect::<Vec<_>>()
    };
    let mut outcomes = thread::scope(|scope| -> Result<Vec<_>> {
        let spawn =
            |_| thread::Builder::new().stack_size(THREAD_STACK_BYTES).spawn_scoped(scope, work);
        let threads = (0..workers).map(spawn).collect::<Result<Vec<_>, _>>()?;
        let ended = threads.into_iter().map(|thread| thread.join());
        Ok(ended
            .flat_map(|ended| ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect())
    })?;
    outcomes.sort_by_key(|&(index, _)| index);
    Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
}

fn replay(
    setup: &ReplaySetup,
    Entrant { label, active_policies }: Entrant,
    mut on_start: impl FnMut(),
) -> Outcome {
    let replay = Replay::of(setup, active_policies.policies, &mut on_start);
    let policies =
        active_policies.loaded.iter().map(Cost::from).filter(|cost| cost.calls > 0).collect();
    match replay {
        Ok(Replay { runs, faults, .. }) => {
            let metrics =
                Metrics::of(&setup.workload().records, &runs, setup.machine().processors());
            Outcome { label, metrics: Some(metrics), error: None, faults, policies, runs }
        }
        Err(stalled) => {
            let error = Some(stalled.to_string());
            Outcome {
                label,
                metrics: None,
                error,
                faults: stalled.faults,
                policies,
                runs: Vec::new(),
            }
        }
    }
}

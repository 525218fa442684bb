//! Replaying one workload under several sets of policies, on all cores.

use std::ops::Range;

use anyhow::{Context, Result};
use serde::Serialize;
use slotwise_core::Time;
use slotwise_formats::policy::{Limits, Queues};
use slotwise_sandbox::{ActivePolicies, LoadedPolicy, PolicyLoader};
use slotwise_sim::{FaultCount, Metrics, Replay, ReplaySetup, Run};

use super::contender::Contender;
use super::stretches::{self, Variation, Verdict};
use crate::policy_flags::policy_loader;
use crate::replaying::{on_all_cores, progress};

/// A contender with its own instances of its policies.
pub(super) struct Entrant {
    label: String,
    queues: Queues,
    active_policies: ActivePolicies,
}

/// What came of one set of policies. It has either metrics and runs, or an error.
#[derive(Default, Serialize)]
pub(super) struct Outcome {
    pub(super) label: String,
    #[serde(flatten)]
    pub(super) metrics: Option<Metrics>,
    pub(super) error: Option<String>,
    pub(super) faults: Vec<FaultCount>,
    pub(super) policies: Vec<Cost>,
    pub(super) stretches: Vec<Metrics>,
    /// Against the baseline.
    pub(super) variation: Option<Variation>,
    #[serde(skip)]
    pub(super) runs: Vec<Run>,
    #[serde(skip)]
    pub(super) earlier_runs: Vec<(usize, Run)>,
}

impl Outcome {
    /// If so, its figures are in part those of a fallback.
    pub(super) fn has_failed(&self) -> bool {
        !self.faults.is_empty() || self.error.is_some()
    }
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
        Ok(Entrant { label, queues: policy_config.queues, active_policies })
    };
    contenders.into_iter().map(instance).collect()
}

/// The outcomes, in the order of the entrants. The first is the baseline.
pub(super) fn run(setup: &ReplaySetup, entrants: Vec<Entrant>) -> Result<Vec<Outcome>> {
    let records = &setup.workload().records;
    let (progress, stretches) = (progress(records.len() * entrants.len())?, stretches::of(records));
    let replay = |entrant| replay(setup, &stretches, entrant, || progress.inc(1));
    let mut outcomes = on_all_cores(entrants, replay)?;
    if let [baseline, others @ ..] = &mut outcomes[..] {
        for outcome in others.iter_mut().filter(|it| it.error.is_none() && baseline.error.is_none())
        {
            let failure = (outcome.has_failed().then_some(Verdict::PolicyFailed))
                .or(baseline.has_failed().then_some(Verdict::BaselineFailed));
            outcome.variation =
                Some(Variation::of(&outcome.stretches, &baseline.stretches, failure));
        }
    }
    Ok(outcomes)
}

fn replay(
    setup: &ReplaySetup,
    stretches: &[Range<Time>],
    Entrant { label, queues, active_policies }: Entrant,
    mut on_start: impl FnMut(),
) -> Outcome {
    let replay = Replay::under(&queues, setup, active_policies.policies, &mut on_start);
    let policies =
        active_policies.loaded.iter().map(Cost::from).filter(|cost| cost.calls > 0).collect();
    let outcome = Outcome { label, policies, ..Outcome::default() };
    let (records, processors) = (&setup.workload().records, setup.machine().processors());
    match replay {
        Ok(Replay { runs, earlier_runs, faults, .. }) => {
            let metrics = Some(Metrics::of(records, &runs, processors));
            let within = |times| Metrics::within(times, records, &runs, processors);
            let stretches = stretches.iter().filter_map(within).collect();
            Outcome { metrics, stretches, faults, runs, earlier_runs, ..outcome }
        }
        Err(stalled) => {
            Outcome { error: Some(stalled.to_string()), faults: stalled.faults, ..outcome }
        }
    }
}

//! Putting a plugin through generated clusters and queues, to find what would hurt in production.

mod generate;
mod probes;
mod shrink;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use slotwise_core::Hook;
use slotwise_formats::policy::{Choice, Choices, Limits, PolicyTable};
use slotwise_formats::scenario::Scenario;
use slotwise_sandbox::{Description, Digest, LoadError, PolicyLoader, Sandbox};

use crate::PlayError;
use probes::Prober;

/// The queues on which cost is measured. Each is four times the one before.
const QUEUE_LENGTHS: [u64; 3] = [100, 400, 1600];

/// Sorting grows with a power of about 1.15, and comparing all pairs with one of 2.
const EXPONENT_MAX: f64 = 1.5;

/// What to check, and how hard.
#[derive(Clone, Debug)]
pub struct Check {
    /// The plugin and its settings.
    pub choice: Choice,
    /// The hooks to check; if empty, all that it has.
    pub hooks: Vec<Hook>,
    /// The limits that it will run under.
    pub limits: Limits,
    /// Chooses the generated scenarios.
    pub seed: u64,
    /// How many there are.
    pub scenarios: u64,
}

/// Why a plugin could not be checked.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum CheckError {
    #[error("exports no hook; expected at least one of {}", Hook::ALL.map(Hook::name).join(", "))]
    NoHook,
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    Play(#[from] PlayError),
}

/// The kinds of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A call failed: it trapped, passed a limit, gave a bad answer or had a booking refused.
    Fault,
    /// A job that could run does not.
    Starvation,
    /// A job waits for as long as others keep coming, unless the host's wait limit is set. Many
    /// policies mean to do that, so it is only a warning.
    NeedsWaitLimit,
    /// An instance that has run before answers otherwise than a new one.
    Forgetful,
    /// The cost grows much faster than the queue.
    Growth,
}

/// Something that is wrong with a plugin.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// Its kind.
    pub kind: Kind,
    /// What happened, and what to do about it.
    pub message: String,
    /// Where a fault happened, innermost first.
    pub backtrace: Vec<String>,
    /// A small scenario that shows it. Except for [`Kind::Growth`], it fails as a test until that is fixed.
    #[serde(skip)]
    pub scenario: Scenario,
}

/// How one hook's cost follows the length of the queue.
#[derive(Clone, Debug, Serialize)]
pub struct Growth {
    /// The fuel of one cycle, by the number of jobs.
    pub fuel: BTreeMap<u64, u64>,
    /// The power of that number which the fuel grows with.
    pub exponent: f64,
}

/// What a plugin is, and what is wrong with it.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// What it says about itself.
    #[serde(flatten)]
    pub description: Description,
    /// The digest of its file.
    pub digest: Digest,
    /// The hooks that it exports.
    pub hooks: Vec<&'static str>,
    /// The interfaces that it imports.
    pub imports: Vec<String>,
    /// By hook. Cost is not measured for a plugin with faults.
    pub growth: BTreeMap<&'static str, Growth>,
    /// The first of each kind.
    pub findings: Vec<Finding>,
    /// The keys that it asked for and that mean nothing. They do not make it unfit.
    #[serde(skip)]
    pub unknown_keys: slotwise_sandbox::UnknownKeys,
}

impl Report {
    /// Whether there are no findings but warnings.
    pub fn is_fit(&self) -> bool {
        self.findings.iter().all(|finding| finding.kind == Kind::NeedsWaitLimit)
    }
}

impl Check {
    /// The usual check of a bundled plugin or a `.wasm` file, with its default settings.
    pub fn of(plugin: impl AsRef<Path>) -> Self {
        Self {
            choice: Choice::of(&plugin.as_ref().to_string_lossy()),
            hooks: Vec::new(),
            limits: Limits::default(),
            seed: 1,
            scenarios: 30,
        }
    }

    /// Fails if the plugin cannot be loaded at all.
    pub fn run(&self) -> Result<Report, CheckError> {
        // The plugin's log would repeat for every scenario. What it says before a trap is in the finding.
        crate::with_stack(|| {
            tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
                self.run_quietly()
            })
        })
    }

    fn run_quietly(&self) -> Result<Report, CheckError> {
        let sandbox = Sandbox::counting_fuel(self.limits, Sandbox::usual_cache().as_deref());
        let mut policy_loader = PolicyLoader::new(sandbox?);
        let unknown_keys = policy_loader.unknown_keys().clone();
        let plugin = policy_loader.plugin(&self.choice)?;
        let hooks =
            if self.hooks.is_empty() { plugin.hooks().collect() } else { self.hooks.clone() };
        if hooks.is_empty() {
            return Err(CheckError::NoHook);
        }
        let mut policy = PolicyTable::default();
        for &hook in &hooks {
            *policy.entry(hook) = Some(Choices(vec![self.choice.clone()]));
        }
        let cast = |scenario| Scenario { policy: policy.clone(), limits: self.limits, ..scenario };
        let mut prober = Prober::new(policy_loader);
        let mut report = Report {
            description: plugin.description().clone(),
            digest: plugin.digest().clone(),
            hooks: plugin.hooks().map(Hook::name).collect(),
            imports: plugin.imports(),
            growth: BTreeMap::new(),
            findings: Vec::new(),
            unknown_keys,
        };

        let histories = (0..self.scenarios).map(|number| generate::history(self.seed, number));
        let mut generated: Vec<Scenario> = histories.map(cast).collect();
        if hooks.contains(&Hook::Preempt) {
            generated.extend(generated.clone().into_iter().map(generate::with_victims));
        }
        if hooks.contains(&Hook::Share) {
            generated
                .extend((0..self.scenarios).map(|number| cast(generate::farm(self.seed, number))));
        }
        let stream = cast(generate::stream());
        let loads: Vec<(Hook, [Scenario; 3])> = (hooks.iter())
            .filter_map(|&hook| Some((hook, load_for(hook)?)))
            .map(|(hook, load)| (hook, QUEUE_LENGTHS.map(|jobs| cast(load(self.seed, jobs)))))
            .collect();
        // After a fault the fallback decides, so nothing else that is seen would be the plugin's doing.
        let all = generated.iter().chain([&stream]).chain(loads.iter().flat_map(|(_, load)| load));
        report.findings.extend(shrink::first(all, |scenario| prober.fault(scenario))?);
        if !report.findings.is_empty() {
            return Ok(report);
        }
        let stall = shrink::first(&generated, |scenario| prober.stall(scenario))?;
        report
            .findings
            .extend(stall.map_or_else(|| prober.overtaking(&stream), |stall| Ok(Some(stall)))?);
        report
            .findings
            .extend(shrink::first(&generated, |scenario| prober.forgetfulness(scenario))?);
        for (hook, [short, medium, long]) in loads {
            let mut fuel = |scenario| prober.fuel(scenario, hook);
            let growth = Growth::of([fuel(&short)?, fuel(&medium)?, fuel(&long)?]);
            if growth.exponent > EXPONENT_MAX {
                report.findings.push(growth.finding(hook, short));
            }
            report.growth.insert(hook.name(), growth);
        }
        Ok(report)
    }
}

/// What makes a hook's one call long, from a seed and a number of jobs.
fn load_for(hook: Hook) -> Option<fn(u64, u64) -> Scenario> {
    match hook {
        Hook::Admit | Hook::Observe => None,
        Hook::Share => Some(generate::busy_farm),
        Hook::Preempt => Some(generate::crowd),
        _ => Some(generate::long_queue),
    }
}

impl Growth {
    /// Differences drop a fixed cost, which would hide growth; the plain ratio keeps noise in a cost
    /// that hardly grows from looking like it.
    fn of(fuel: [u64; 3]) -> Self {
        let [short, medium, long] = fuel.map(|fuel| fuel as f64);
        let (marginal, plain) =
            ((long - medium).max(1.0) / (medium - short).max(1.0), long.max(1.0) / medium.max(1.0));
        Self {
            fuel: QUEUE_LENGTHS.into_iter().zip(fuel).collect(),
            exponent: marginal.min(plain * plain).log(4.0).max(0.0),
        }
    }

    fn finding(&self, hook: Hook, scenario: Scenario) -> Finding {
        let message = format!(
            "the cost of `{hook}` grows with the queue to the power {:.1}, so a deep queue will time out; look for a loop over jobs inside another",
            self.exponent
        );
        Finding::new(Kind::Growth, message, scenario)
    }
}

impl Finding {
    fn new(kind: Kind, message: String, scenario: Scenario) -> Self {
        Self {
            kind,
            scenario: Scenario { description: message.clone(), ..scenario },
            message,
            backtrace: Vec::new(),
        }
    }
}

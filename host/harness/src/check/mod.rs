//! Putting a plugin through generated clusters and queues, to find what would hurt in production.

mod generate;
mod growth;
mod long_run;
mod probes;
mod progress;
mod report;
mod shrink;
mod survey;
mod traffic;
mod variety;

use std::collections::BTreeMap;
use std::path::Path;

pub use progress::Progress;
pub use report::{Answers, Finding, Growth, Kind, LongRun, Report};
use slotwise_core::Hook;
use slotwise_formats::facts::FactTable;
use slotwise_formats::policy::{Choice, Choices, Limits};
use slotwise_formats::scenario::Scenario;
use slotwise_sandbox::{LoadError, PolicyLoader, Sandbox};

use crate::PlayError;
use probes::{Probed, Prober};
use progress::Reporter;
use survey::Survey;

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
    /// How often one instance of each hook is called. By default 10,000 times, or less often if the
    /// calls are costly.
    pub calls: Option<u64>,
    /// Facts that the site always has. Any other that the plugin reads comes and goes.
    pub facts: FactTable,
    /// The same for facts that every node has.
    pub node_facts: FactTable,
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

impl Check {
    /// The usual check of a bundled plugin or a file, with its default settings.
    pub fn of(plugin: impl AsRef<Path>) -> Self {
        Self {
            choice: Choice::of(&plugin.as_ref().to_string_lossy()),
            hooks: Vec::new(),
            limits: Limits::default(),
            seed: 1,
            scenarios: 30,
            calls: None,
            facts: FactTable::new(),
            node_facts: FactTable::new(),
        }
    }

    /// Fails if the plugin cannot be loaded at all.
    pub fn run(&self) -> Result<Report, CheckError> {
        self.run_showing(|_| {})
    }

    /// The same, but it often tells `show` how far it is.
    pub fn run_showing(
        &self,
        mut show: impl FnMut(&Progress) + Send,
    ) -> Result<Report, CheckError> {
        // The plugin's log would repeat for every scenario. What it says before a trap is in the finding.
        crate::with_stack(|| {
            tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
                self.run_quietly(&mut show)
            })
        })
    }

    fn run_quietly(&self, show: &mut dyn FnMut(&Progress)) -> Result<Report, CheckError> {
        let reporter = Reporter::begun("loading the plugin", show);
        let sandbox = Sandbox::counting_fuel(self.limits, Sandbox::usual_cache().as_deref());
        let mut policy_loader = PolicyLoader::new(sandbox?);
        let plugin = policy_loader.plugin(&self.choice)?;
        let hooks =
            if self.hooks.is_empty() { plugin.hooks().collect() } else { self.hooks.clone() };
        if hooks.is_empty() {
            return Err(CheckError::NoHook);
        }
        let check = &Self { hooks, ..self.clone() };
        let unknown_keys = policy_loader.unknown_keys().clone();
        let mut prober = Prober { check, policy_loader, reporter };
        let survey = Survey::of(&mut prober)?;
        let mut report = Report {
            description: plugin.description().clone(),
            digest: plugin.digest().clone(),
            hooks: plugin.hooks().map(Hook::name).collect(),
            imports: plugin.imports(),
            growth: BTreeMap::new(),
            answers: survey.answers.clone(),
            submissions: check.hooks.contains(&Hook::Admit).then(|| survey.submissions.clone()),
            long_runs: BTreeMap::new(),
            findings: Vec::new(),
            unknown_keys,
        };
        // After a fault the fallback decides, so nothing else that is seen would be the plugin's doing.
        report.findings.extend(check.first_fault(&mut prober, &survey)?);
        if report.findings.is_empty() {
            check.judge_decisions(&mut prober, &survey, &mut report)?;
            check.measure_cost(&mut prober, &mut report)?;
            check.run_for_long(&mut prober, &survey, &mut report)?;
        }
        Ok(report)
    }

    fn first_fault(&self, prober: &mut Prober<'_>, survey: &Survey) -> Probed {
        if let Some(faulty) = &survey.faulty {
            prober.reporter.begin("shrinking a history with a fault", 0);
            return shrink::first([faulty], |scenario| prober.fault(scenario));
        }
        let loads = self.hooks.iter().filter_map(|&hook| growth::loads(hook, self.seed)).flatten();
        let all = Vec::from_iter([generate::stream()].into_iter().chain(loads));
        prober.reporter.begin("playing long queues", all.len() as u64);
        shrink::first(&all, |scenario| prober.fault(scenario))
    }

    fn judge_decisions(
        &self,
        prober: &mut Prober<'_>,
        survey: &Survey,
        Report { findings, submissions, description, .. }: &mut Report,
    ) -> Result<(), PlayError> {
        let (histories, count) = (&survey.histories, survey.histories.len() as u64);
        prober.reporter.begin("looking for jobs that never start", count);
        if submissions.as_ref().is_some_and(|audit| audit.refused == audit.jobs) {
            findings.extend(shrink::first(histories, |scenario| prober.refusal(scenario))?);
        }
        if self.hooks.contains(&Hook::Defer) && !survey.has_started_a_job {
            findings.extend(shrink::first(histories, |scenario| prober.deferral(scenario))?);
        }
        if let Some(stall) = shrink::first(histories, |scenario| prober.stall(scenario))? {
            // Such a history has thousands of cycles, and each would get a new instance below.
            findings.push(stall);
            return Ok(());
        }
        findings.extend(prober.overtaking(&generate::stream())?);
        prober.reporter.begin("comparing with new instances", 2 * count);
        findings.extend(shrink::first(histories, |scenario| prober.forgetfulness(scenario))?);
        if !description.shortcuts.is_empty() {
            prober.reporter.begin("comparing with its shortcuts", 2 * count);
            findings.extend(shrink::first(histories, |scenario| prober.false_promise(scenario))?);
        }
        Ok(())
    }

    fn measure_cost(&self, prober: &mut Prober<'_>, report: &mut Report) -> Result<(), PlayError> {
        for &hook in &self.hooks {
            let Some([short, medium, long]) = growth::loads(hook, self.seed) else { continue };
            prober.reporter.begin(format!("measuring the cost of `{hook}`"), 3);
            let mut fuel = |scenario| prober.fuel(scenario, hook);
            let growth = Growth::of([fuel(&short)?, fuel(&medium)?, fuel(&long)?]);
            report.findings.extend(growth.finding(hook, self.cast(&short)?));
            report.growth.insert(hook.name(), growth);
        }
        Ok(())
    }

    fn run_for_long(
        &self,
        prober: &mut Prober<'_>,
        survey: &Survey,
        report: &mut Report,
    ) -> Result<(), PlayError> {
        for &hook in &self.hooks {
            let (long_run, finding) = long_run::of(hook, prober, &survey.variety)?;
            report.long_runs.insert(hook.name(), long_run);
            let Some(finding) = finding else { continue };
            let kind = finding.kind;
            if report.findings.iter().all(|earlier| earlier.kind != kind) {
                report.findings.push(finding);
            }
            if kind == Kind::Fault {
                break;
            }
        }
        Ok(())
    }

    /// The scenario with the plugin in its hooks, its limits, and the facts that are always there.
    /// This comes after shrinking, so that no finding is for the lack of those.
    fn cast(&self, scenario: &Scenario) -> Result<Scenario, PlayError> {
        let mut scenario = Scenario { limits: self.limits, ..scenario.clone() };
        for &hook in &self.hooks {
            *scenario.policy.entry(hook) = Some(Choices(vec![self.choice.clone()]));
        }
        scenario.facts.extend(self.facts.clone());
        if !self.node_facts.is_empty() {
            for node in variety::node_names(&scenario)? {
                scenario.node_facts.entry(node).or_default().extend(self.node_facts.clone());
            }
        }
        Ok(scenario)
    }
}

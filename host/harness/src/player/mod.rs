//! Playing a scenario through time, on the daemon's controller and real components.

mod error;
mod history;
mod tasks;
mod work;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use error::PlayError;
use history::Script;
pub(crate) use history::{History, Run};
use slotwise_controller::{
    Action, Batch, Controller, ErrorKind, Owner, Simulation, Site, Submission,
};
use slotwise_core::{
    Ending, Event, FOREVER, JobId, JobState, LocalTime, NodeId, Outage, Outcome, Scope, State,
    Time, UnitSet, Window,
};
use slotwise_formats::directory::Directory;
use slotwise_formats::facts;
use slotwise_formats::policy::{PolicyConfig, PolicyTable};
use slotwise_formats::scenario::{JobEntry, Scenario, UserEntry};
use slotwise_formats::steps::{ExitEntry, Step};
use slotwise_formats::syntax::Instant;
use slotwise_formats::text::suggest;
use slotwise_sandbox::{ActivePolicies, LoadedPolicy, PolicyLoader};

/// Generated scenarios are many, and none has a use for more.
const IDLE_CYCLES_OF_A_CHECK: u32 = 1000;

/// How a player treats its policies.
#[derive(Clone, Copy, Default)]
pub(crate) struct PlayOptions {
    /// Every cycle gets new instances.
    pub(crate) is_always_fresh: bool,
    /// Nothing more is planned after the first fault.
    pub(crate) stops_at_a_fault: bool,
}

pub(crate) struct Player<'a> {
    policy_loader: &'a mut PolicyLoader,
    policy_config: PolicyConfig,
    site: Site,
    /// What paths in a step's `policy` are relative to.
    folder: PathBuf,
    pub(crate) loaded: Vec<LoadedPolicy>,
    pub(crate) simulation: Simulation,
    pub(crate) script: Script,
    /// The scenario's own, beside the nodes that steps take down.
    outages: Vec<Outage>,
    down: BTreeSet<NodeId>,
}

impl<'a> Player<'a> {
    /// Runs the scenario's first cycle, which is the one that `slotwise plan` shows.
    pub(crate) fn open(
        scenario: &Scenario,
        file: &Path,
        policy_config: PolicyConfig,
        policy_loader: &'a mut PolicyLoader,
        options: PlayOptions,
    ) -> Result<Self, PlayError> {
        let ((state, events), now) =
            (scenario.clone().into_events().map_err(PlayError::invalid)?, scenario.now.0);
        let ActivePolicies { policies, loaded } = policy_loader.instantiate(&policy_config)?;
        let site = Site {
            queues: policy_config.queues.clone(),
            rulebook: scenario.rulebook().map_err(PlayError::invalid)?,
        };
        let mut controller = Controller::new(state, policies, site.clone());
        for event in events {
            controller.describe(event, now)?;
        }
        let mut script = Script {
            directory: Directory::of(scenario).map_err(PlayError::invalid)?,
            history: History::default(),
            pools: work::Pools::default(),
            users: scenario.users.clone(),
            renewal: options
                .is_always_fresh
                .then(|| (policy_loader.clone(), policy_config.clone())),
            stops_at_a_fault: options.stops_at_a_fault,
        };
        for job in controller.state().booked() {
            if let JobState::Running(booking) = &job.state {
                script.history.start_run(job.id, booking.clone());
            }
        }
        let outages = controller.state().outages().to_vec();
        let mut simulation = Simulation::new(controller, now, &script);
        simulation.scope = if scenario.only_starts { Scope::Starts } else { Scope::Forecast };
        if options.stops_at_a_fault {
            simulation.idle_cycles_max = IDLE_CYCLES_OF_A_CHECK;
        }
        simulation.cycle(&mut script);
        let (folder, down) = (file.with_file_name(""), BTreeSet::new());
        Ok(Self {
            policy_loader,
            policy_config,
            site,
            folder,
            loaded,
            simulation,
            script,
            outages,
            down,
        })
    }

    pub(crate) fn state(&self) -> &State {
        self.simulation.controller.state()
    }

    pub(crate) fn history(&self) -> &History {
        &self.script.history
    }

    pub(crate) fn now(&self) -> Time {
        self.simulation.now()
    }

    pub(crate) fn local(&self, time: Time) -> LocalTime {
        self.state().zone().local(time)
    }

    /// Plays a step that the scenario did not have when it was opened.
    pub(crate) fn play_added(&mut self, step: &Step) -> Result<(), PlayError> {
        for entry in &step.submit {
            self.script.directory.add(entry).map_err(PlayError::invalid)?;
        }
        self.play(step)
    }

    pub(crate) fn play(&mut self, step: &Step) -> Result<(), PlayError> {
        self.script.history.begin_step();
        let at = step.at.map_or(self.now(), |at| at.0);
        if at < self.now() {
            return Err(PlayError::Backwards { at: self.local(at), now: self.local(self.now()) });
        }
        self.simulation.move_to(at, &mut self.script)?;
        if let Some(policy) = &step.policy {
            self.swap(policy)?;
        }
        let facts = facts::events(&step.facts, &step.node_facts, self.state().cluster(), at);
        for event in facts.map_err(PlayError::invalid)? {
            self.simulation.controller.describe(event, at)?;
        }
        for (jobs, code) in [(&step.end, 0), (&step.fail, 1)] {
            for job in jobs {
                self.exit(&ExitEntry { job: job.clone(), code, peak_mib: None })?;
            }
        }
        for entry in &step.exit {
            self.exit(entry)?;
        }
        self.simulation.end_what_is_due(&mut self.script);
        self.script.do_work(&mut self.simulation);
        for entry in &step.shrink {
            self.simulation.controller.shrink(JobId(entry.job), &entry.nodes, at)?;
            self.settle();
        }
        self.set_nodes(&step.down, &step.up)?;
        for entry in &step.submit {
            let in_job = |cause: PlayError| PlayError::InJob { job: entry.id, cause: cause.into() };
            self.submit(entry.clone()).map_err(in_job)?;
        }
        for entry in &step.report {
            self.simulation.controller.report(JobId(entry.job), entry.report(), at)?;
        }
        let actions = [
            (&step.cancel, Action::Cancel),
            (&step.waive, Action::Waive),
            (&step.retry, Action::Retry),
            (&step.hold, Action::Hold),
            (&step.release, Action::Release),
        ];
        for (jobs, action) in actions {
            for job in jobs {
                let ids = self.script.directory.ids(job).map_err(PlayError::invalid)?;
                self.simulation.controller.act(action, &ids, at, &self.script)?;
                self.settle();
            }
        }
        self.run_until(at + 1)
    }

    /// Runs each cycle that is due before `limit`. A job that nothing ends succeeds after its
    /// runtime or its walltime.
    pub(crate) fn run_until(&mut self, limit: Time) -> Result<(), PlayError> {
        self.settle();
        Ok(self.simulation.run_until(limit, &mut self.script)?)
    }

    fn settle(&mut self) {
        self.simulation.settle(&mut self.script);
    }

    /// What the daemon would turn away is `refused`. What it would call malformed is a mistake in
    /// the scenario.
    fn submit(&mut self, mut entry: JobEntry) -> Result<(), PlayError> {
        let (id, now) = (JobId(entry.id), self.now());
        entry.submitted = Instant(now);
        if entry.elastic.as_ref().is_some_and(|elastic| !elastic.processes.is_empty()) {
            return Err(PlayError::SubmittedWithProcesses);
        }
        if !entry.is_submission() || !entry.has_request() {
            return self.describe_job(entry);
        }
        let history = entry.elastic.as_ref().map(|elastic| elastic.history(id));
        let (attempts, evictions) = (entry.attempts, entry.evictions);
        let user = std::mem::take(&mut entry.user);
        let mut spec = entry.into_spec().map_err(PlayError::invalid)?;
        if spec.command.is_empty() {
            spec.command.push("true".into());
        }
        self.script.directory.add_copies(&spec, &self.site.queues).map_err(PlayError::invalid)?;
        let UserEntry { uid, gid, .. } = self.script.user(&user);
        let submission = Submission { id, spec, owner: Owner { uid, gid }, user, submitted: now };
        let (controller, mut batch) = (&mut self.simulation.controller, Batch::default());
        match controller.prepare(submission, &batch, now, &self.script) {
            Ok(mut prepared) => {
                self.script.history.auditor.add(&id.to_string(), Ok(&prepared.amendments()));
                for job in &mut prepared.jobs {
                    job.attempts = attempts;
                    job.evictions = evictions;
                }
                batch.push(prepared);
            }
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::NotFound) => {
                return Err(error.into());
            }
            Err(error) => {
                self.script.history.auditor.add(&id.to_string(), Err(&error));
                self.script.history.faults.extend(error.fault().map(|fault| (now, fault.clone())));
                self.script.history.refused.insert(id, error);
                return Ok(());
            }
        }
        controller.check_batch(&batch)?;
        controller.commit(batch, &self.script)?;
        for event in history.into_iter().flatten() {
            controller.describe(event, now)?;
        }
        Ok(())
    }

    /// Takes in a job that comes with a past, which no submission has.
    fn describe_job(&mut self, entry: JobEntry) -> Result<(), PlayError> {
        let (mut jobs, now) = (Vec::new(), self.now());
        let cluster = self.simulation.controller.state().cluster();
        let sequels = self
            .script
            .directory
            .expand(entry, (cluster, &self.site.queues), &mut jobs)
            .map_err(PlayError::invalid)?;
        for job in &jobs {
            if let JobState::Running(booking) = &job.state {
                self.script.history.start_run(job.id, booking.clone());
            }
        }
        for event in [Event::Submit(jobs)].into_iter().chain(sequels) {
            self.simulation.controller.describe(event, now)?;
        }
        self.simulation.catch_up(&self.script);
        Ok(())
    }

    fn swap(&mut self, policy: &PolicyTable) -> Result<(), PlayError> {
        let mut policy = policy.clone();
        policy.resolve_paths(&self.folder);
        self.policy_config.overlay(&policy);
        let ActivePolicies { policies, loaded } =
            self.policy_loader.instantiate(&self.policy_config)?;
        self.simulation.controller.swap(policies, self.site.clone());
        self.loaded = loaded;
        if let Some((_, policy_config)) = &mut self.script.renewal {
            policy_config.clone_from(&self.policy_config);
        }
        Ok(())
    }

    /// The jobs on a node that goes down are lost.
    fn set_nodes(&mut self, down: &[String], up: &[String]) -> Result<(), PlayError> {
        let cluster = self.state().cluster().clone();
        let find = |name: &String| {
            cluster.find_node(name).ok_or_else(|| {
                let fix = suggest(name, cluster.nodes().map(|node| cluster.node_name(node)));
                PlayError::UnknownNode { name: name.clone(), fix }
            })
        };
        for name in down {
            self.down.insert(find(name)?);
        }
        for name in up {
            self.down.remove(&find(name)?);
        }
        let units: UnitSet = self.down.iter().map(|&node| cluster.node_units(node)).collect();
        let mut lost = Vec::new();
        for job in self.state().booked() {
            if matches!(&job.state, JobState::Running(booking) if booking.units.overlaps(&units)) {
                lost.push((job.id, job.is_placeholder()));
            }
        }
        for (job, is_placeholder) in lost {
            let (ending, now) = (Ending { outcome: Outcome::Lost, exit_code: Some(1) }, self.now());
            if !is_placeholder {
                self.simulation.exit(job, ending, None, &mut self.script);
            } else if self.simulation.controller.running(job).is_some() {
                self.simulation.controller.describe(Event::End(job, ending, now), now)?;
            }
        }
        let mut outages = self.outages.clone();
        outages.push(Outage { units, window: Window { start: -FOREVER, end: FOREVER } });
        Ok(self.simulation.controller.set_outages(outages)?)
    }
}

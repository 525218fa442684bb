//! The flags that say what is replayed, and on which machine.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use clap::Args;
use slotwise_core::{SECONDS_MAX, Seconds};
use slotwise_formats::cluster::GroupEntry;
use slotwise_formats::config::Config;
use slotwise_formats::opencue::Spec;
use slotwise_formats::policy::PolicyConfig;
use slotwise_formats::policy::queue_tree;
use slotwise_formats::quota::{QuotaFile, QuotaKeys, check_quota_levels};
use slotwise_formats::scenario::Scenario;
use slotwise_formats::syntax::Length;
use slotwise_formats::trace::{self, Format};
use slotwise_formats::workload::{Hardware, Size, Workload};
use slotwise_formats::{Error, flux, outage};
use slotwise_server::{StateFolder, read_history};
use slotwise_sim::{Machine, MachineError, ReplaySetup, Site};

use crate::commands::remote::note_ignored;
use crate::output::{self, counted};
use crate::replaying::Destination;
use crate::table::few;

#[derive(Args)]
pub(crate) struct TraceFlags {
    /// An SWF log, `sacct` export or Batsim workload, plain or .gz; a daemon's state
    /// folder; or the output of `jobs --all --json`. `simulate` also takes a scenario, or an OpenCue job spec
    trace: PathBuf,
    /// swf, sacct, batsim or jobs [default: what the contents look like]
    #[arg(long)]
    format: Option<Format>,
    /// Replays on this many interchangeable processors [default: what the log says]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    processors: Option<u32>,
    /// Replays on this hardware, such as node=16/core=32, or on a Flux graph in a .json file; repeat
    /// it for each group of nodes
    #[arg(long, value_name = "SHAPE", conflicts_with = "processors")]
    cluster: Vec<String>,
    /// Takes the cluster, queues, quotas and policies from a daemon's configuration; flags override it
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Holds the jobs to the quotas in this file of OAR's
    #[arg(long, value_name = "FILE")]
    quota_file: Option<PathBuf>,
    /// The time zone of policies and of the calendar of quotas, such as Europe/Paris [default: this machine's]
    #[arg(long, value_name = "NAME")]
    time_zone: Option<String>,
}

impl TraceFlags {
    /// The trace's name, without its folder.
    pub(crate) fn name(&self) -> String {
        self.trace.file_name().unwrap_or(self.trace.as_os_str()).to_string_lossy().into_owned()
    }

    /// Opens a file for results, which must not replace what they are made from.
    pub(crate) fn destination<'a>(&self, path: &'a Path) -> Result<Destination<'a>, Error> {
        let Ok(target) = path.canonicalize() else { return Destination::open(path) };
        let mut inputs = [&self.trace].into_iter().chain(&self.config).chain(&self.quota_file);
        if inputs.any(|input| input.canonicalize().is_ok_and(|input| target.starts_with(input))) {
            return Err(Error::new(path, "is an input of this replay; write to another file"));
        }
        Destination::open(path)
    }

    pub(crate) fn config(&self) -> Result<Config, Error> {
        self.config.as_deref().map_or_else(|| Ok(Config::default()), Config::read)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.trace
    }

    fn is_scenario(&self) -> bool {
        self.format.is_none() && (trace::is_scenario(&self.trace) || Spec::is_named(&self.trace))
    }

    /// The workload and its policies, if it is a scenario and not a log.
    pub(crate) fn scenario(
        &self,
        config: &Config,
        runtime: Option<Seconds>,
    ) -> Result<Option<(Scenario, PolicyConfig)>> {
        let is_spec = self.is_scenario() && Spec::is_named(&self.trace);
        anyhow::ensure!(
            is_spec || runtime.is_none(),
            "--runtime is only for an OpenCue job spec, which has no runtimes"
        );
        if !self.is_scenario() {
            return Ok(None);
        }
        let (mut scenario, policy_config) = if is_spec {
            (self.around_spec(config, runtime)?, config.policy_config.clone())
        } else if self.config.is_some() || self.processors.is_some() {
            return Err(self.bad("is a scenario, which has its own cluster and queues; drop --config and --processors"));
        } else {
            let scenario = Scenario::read(&self.trace)?;
            let policy_config = scenario.policy_config(&self.trace);
            (scenario, policy_config)
        };
        if !self.cluster.is_empty() {
            scenario.cluster = self.groups()?;
        }
        scenario.quota_file = match &self.quota_file {
            Some(path) => Some(QuotaFile::Path(std::path::absolute(path)?)),
            None => scenario.quota_file,
        };
        scenario.time_zone = self.time_zone.clone().or(scenario.time_zone);
        Ok(Some((scenario, policy_config)))
    }

    /// A spec has only jobs, so the rest comes from the configuration and the flags.
    fn around_spec(&self, config: &Config, runtime: Option<Seconds>) -> Result<Scenario> {
        let spec = Spec::read(&self.trace)?;
        note_ignored(&spec);
        if runtime.is_none() {
            output::note(
                "note: a spec has no runtimes, so each task runs for a minute; change that with --runtime",
            );
        }
        let jobs =
            spec.into_entries(Length(runtime.unwrap_or(60))).map_err(|error| self.bad(error))?;
        let cluster = match self.processors {
            Some(count) => vec![GroupEntry::of_shape(format!("node=1/core={count}"))],
            None => config.cluster.clone(),
        };
        if cluster.is_empty() && self.cluster.is_empty() {
            return Err(
                self.bad("does not give a machine; pass --cluster, --processors or --config")
            );
        }
        let QuotaKeys { listed: quotas, file: quota_file, time_zone } = config.quotas.clone();
        let (guard, queues) = (config.guard, config.policy_config.queues.clone());
        Ok(Scenario {
            cluster,
            jobs,
            guard,
            queues,
            quotas,
            quota_file,
            time_zone,
            accounting: config.accounting.clone(),
            accounts: config.accounts.clone(),
            ..Scenario::default()
        })
    }

    fn groups(&self) -> Result<Vec<GroupEntry>, Error> {
        let group = |text: &String| match text.to_lowercase().ends_with(".json") {
            true => flux::read_graph(text.as_ref()),
            false => Ok(GroupEntry::of_shape(text.clone())),
        };
        self.cluster.iter().map(group).collect()
    }

    /// Reads the trace. At least one of its jobs fits the machine.
    pub(crate) fn setup(&self, config: &Config) -> Result<ReplaySetup> {
        self.setup_on(config, Ok)
    }

    /// As [`Self::setup`], on what `refit` makes of the machine.
    pub(crate) fn setup_on(
        &self,
        config: &Config,
        refit: fn(Machine) -> Result<Machine, MachineError>,
    ) -> Result<ReplaySetup> {
        if self.is_scenario() {
            return Err(
                self.bad("is not a log; replay it with `slotwise simulate`, once for each policy")
            );
        }
        let workload = if self.trace.is_dir() {
            read_history(&StateFolder::at(&self.trace)?)?
        } else {
            trace::read_checked(&self.trace, self.format, |sample| self.check(sample, config))?
        };
        let machine = refit(self.machine(&workload, config)?)?;
        let is_given = self.replaces_machine() || !config.cluster.is_empty();
        if let (Hardware::AtLeast(count), false) = (&workload.hardware, is_given) {
            output::note(format_args!(
                "note: replaying on {}, the most that were busy at once; pass --cluster or --processors for the real machine",
                counted(*count as usize, "processor")
            ));
        }
        let site = self.site(config, &machine)?;
        let setup = ReplaySetup::new(workload, machine, site);
        let workload = setup.workload();
        if workload.records.is_empty() {
            let reasons = workload.reasons().collect::<Vec<_>>().join("; ");
            return Err(self.nothing_fits(&format!("skipped {reasons}")));
        }
        for note in &workload.notes {
            output::note(format_args!("note: {note}"));
        }
        Ok(setup)
    }

    /// Refuses a large log by its narrowest job, before the rest of them take up memory.
    fn check(&self, sample: &Workload, config: &Config) -> Result<()> {
        let processors = self.machine(sample, config)?.processors();
        match sample.records.iter().filter_map(|job| job.size.processors()).min() {
            Some(narrowest) if narrowest > processors => {
                Err(self.nothing_fits(&format!("the narrowest needs {narrowest} processors")))
            }
            _ => Ok(()),
        }
    }

    fn nothing_fits(&self, why: &str) -> anyhow::Error {
        self.bad(format!(
            "no job fits the machine ({why}); pass a larger --processors or --cluster"
        ))
    }

    fn site(&self, config: &Config, machine: &Machine) -> Result<Site> {
        let mut quotas = config.quotas.clone();
        quotas.file = self.quota_file.clone().map(QuotaFile::Path).or(quotas.file);
        quotas.time_zone = self.time_zone.clone().or(quotas.time_zone);
        let lacks_level =
            |problem: &dyn Display| anyhow!("{problem}{}", self.way_to_levels(config));
        check_quota_levels(&quotas.listed, machine.cluster()).map_err(|it| lacks_level(&it))?;
        let rulebook = quotas.pin().map_err(anyhow::Error::msg)?;
        for warning in &rulebook.warnings() {
            output::warning(warning);
        }
        // Outages name the configuration's own units, which mean nothing on another machine.
        let outages = match &self.config {
            Some(path) if !self.replaces_machine() => {
                outage::build(&config.unavailable, machine.cluster())
                    .map_err(|error| Error::new(path, error))?
            }
            _ => Vec::new(),
        };
        let queues = config.policy_config.queues.clone();
        let tree = queue_tree(&queues, Some(machine.cluster())).map_err(|it| lacks_level(&it))?;
        let accounting = config.accounting.clone().narrowed_to(machine.cluster(), &[]);
        if let Err(problem) = config.accounting.check_levels(machine.cluster(), &[]) {
            anyhow::ensure!(self.replaces_machine(), lacks_level(&problem));
            let levels = config.accounting.weights.keys().map(String::as_str);
            let absent = levels.filter(|level| !accounting.weights.contains_key(*level));
            output::note(format_args!(
                "note: `accounting.weights` names levels that this machine lacks: {}",
                few(&Vec::from_iter(absent))
            ));
        }
        let accounts = config.accounts.clone();
        Ok(Site { rulebook, outages, queues, tree, accounting, accounts })
    }

    fn replaces_machine(&self) -> bool {
        self.processors.is_some() || !self.cluster.is_empty()
    }

    /// What to add when the configuration names a level that the machine lacks.
    fn way_to_levels(&self, config: &Config) -> &'static str {
        if self.replaces_machine() {
            ". Or give --cluster a shape with that level, such as 'node=8/(core=32+memory_mib=64000)'"
        } else if config.cluster.is_empty() {
            ". The configuration lists no nodes; pass --cluster, or use one from `slotwise import slurm` without --watch"
        } else {
            ""
        }
    }

    fn machine(&self, workload: &Workload, config: &Config) -> Result<Machine> {
        let has_requests =
            workload.records.iter().any(|job| matches!(job.size, Size::Requested(_)));
        let guard = match workload.hardware {
            Hardware::Cluster(_, guard) if self.config.is_none() => guard,
            _ => config.guard.0,
        };
        if !self.cluster.is_empty() {
            return Machine::of_groups(&self.groups()?, guard)
                .map_err(|error| anyhow!("--cluster: {error}"));
        }
        if let (Some(path), None, [_, ..]) = (&self.config, self.processors, &*config.cluster) {
            let machine = Machine::of_groups(&config.cluster, guard);
            return Ok(machine.map_err(|error| Error::new(path, error))?);
        }
        let machine = match (self.processors, &workload.hardware) {
            (None, Hardware::Cluster(groups, _)) => Machine::of_groups(groups, guard),
            _ if has_requests => {
                return Err(
                    self.bad("its requests need a cluster's shape; pass --cluster or --config")
                );
            }
            (Some(count), _) | (None, &Hardware::Processors(count) | &Hardware::AtLeast(count)) => {
                Machine::of_processors(count, guard)
            }
            (None, Hardware::Unknown) => {
                let fix = "pass --processors or --cluster";
                return Err(self.bad(format_args!("does not give the size of its machine; {fix}")));
            }
        };
        machine.map_err(|error| self.bad(error))
    }

    fn bad(&self, message: impl Display) -> anyhow::Error {
        Error::new(&self.trace, message).into()
    }
}

/// Years pass in seconds here, so a policy that is tried again every hour would never be rid of.
pub(crate) fn for_replay(mut policy_config: PolicyConfig) -> PolicyConfig {
    policy_config.limits.set_aside_at_most = Length(SECONDS_MAX);
    policy_config
}

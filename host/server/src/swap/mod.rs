//! The loader: turns edited files into a new generation, off the scheduling thread.

mod candidate;
mod changes;
mod check;
mod trial;
mod watch;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

pub(crate) use candidate::{ConfigBuilder, Sources};
use changes::changes;
pub use check::check_config;
use slotwise_engines::now;
use slotwise_formats::config::Config;
use slotwise_formats::engine::Engine;
use slotwise_formats::policy::PolicyConfig;
use watch::Watch;

use crate::compare::compare;
use crate::daemon::Message;
use crate::lookahead::{TRY_LIMIT, play};
use crate::problem::{Problem, Result};
use crate::shared::{Active, Reply, Shared, answer, ask_blocking};
use crate::store::{Generation, Store};
use crate::wire::{Announcement, Comparison, Swap};

/// An edit is taken up once the files have been left alone for this long.
const QUIET: Duration = Duration::from_millis(100);
/// A file that is still open for writing gets this long to be finished.
const QUIET_WHILE_OPEN: Duration = Duration::from_secs(10);

pub(crate) enum Request {
    /// A watched file has changed, and is or is not still open for writing.
    Edited {
        path: PathBuf,
        is_open: bool,
    },
    Reload(Trigger, Reply<()>),
    Rollback {
        user: String,
        to: Option<u64>,
        reply: Reply<()>,
    },
    Try(Box<PolicyConfig>, Reply<Comparison>),
}

pub(crate) enum Trigger {
    Start,
    Edit,
    Signal,
    Reload(String),
    Rollback(String),
}

impl Trigger {
    pub(crate) fn entry(
        &self,
        generation: u64,
        error: Option<String>,
        changes: Vec<String>,
    ) -> Swap {
        let (trigger, user) = match self {
            Self::Start => ("start", None),
            Self::Edit => ("edit", None),
            Self::Signal => ("signal", None),
            Self::Reload(user) => ("reload", Some(user.clone())),
            Self::Rollback(user) => ("rollback", Some(user.clone())),
        };
        Swap { at: now(), trigger: trigger.into(), user, generation, error, changes }
    }
}

pub(crate) struct Loader {
    shared: Arc<Shared>,
    builder: ConfigBuilder,
    watch: Watch,
    /// What the files said when they were last read. Until they say something else, only an
    /// explicit reload acts on them, so a rollback stands.
    last_seen: Option<std::result::Result<Config, String>>,
}

impl Loader {
    pub(crate) fn new(
        shared: Arc<Shared>,
        builder: ConfigBuilder,
        last_seen: Option<Config>,
    ) -> Self {
        Self {
            watch: Watch::new(shared.loader.clone()),
            shared,
            builder,
            last_seen: last_seen.map(Ok),
        }
    }

    pub(crate) fn run(mut self, requests: &Receiver<Request>) {
        let (mut due, mut open) = (None::<Instant>, BTreeSet::new());
        loop {
            match requests.recv_timeout(
                due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now())),
            ) {
                Ok(Request::Edited { path, is_open }) => {
                    let _was_listed = if is_open { open.insert(path) } else { open.remove(&path) };
                    due = Some(
                        Instant::now() + if open.is_empty() { QUIET } else { QUIET_WHILE_OPEN },
                    );
                }
                Ok(Request::Reload(trigger, reply)) => answer(reply, self.reload(&trigger)),
                Ok(Request::Rollback { user, to, reply }) => {
                    answer(reply, self.roll_back(user, to))
                }
                Ok(Request::Try(policy_config, reply)) => {
                    answer(reply, self.try_out(*policy_config))
                }
                Err(_) if due.take().is_some() => {
                    open.clear();
                    let _reported = self.reload(&Trigger::Edit);
                }
                Err(_) => return,
            }
        }
    }

    fn reload(&mut self, trigger: &Trigger) -> Result<()> {
        // Each file is watched before it is read, so that no edit falls between the two.
        self.watch.cover(self.builder.config_file.clone(), false);
        let read = self.builder.read_config().and_then(|mut config| {
            self.watch.cover(
                self.builder
                    .config_file
                    .clone()
                    .into_iter()
                    .chain(candidate::named_files(&mut config)),
                true,
            );
            self.builder.gather(config, Sources::Files)
        });
        let seen = read.as_ref().map(|candidate| candidate.config.clone()).map_err(String::clone);
        let is_news = self.last_seen.as_ref() != Some(&seen);
        self.last_seen = Some(seen);
        if !is_news && matches!(trigger, Trigger::Start | Trigger::Edit) {
            return Ok(());
        }
        let active = self.shared.active();
        let current = &active.generation;
        let result = read.and_then(|candidate| {
            let (old, new) = (&current.config, &candidate.config);
            if (&old.tcp, &old.engine) != (&new.tcp, &new.engine)
                && !matches!(trigger, Trigger::Start)
            {
                return Err("`tcp` and `engine` change only with a restart of the daemon".into());
            }
            // The same again gets fresh instances, and a clean record, but is no new generation.
            let next = Generation {
                number: current.number + 1,
                replaced: Some(current.number),
                is_rollback: false,
                config: candidate.config.clone(),
            };
            let generation = if next.config == current.config && !current.is_rollback {
                current.clone()
            } else {
                next
            };
            self.install(trigger, generation, &candidate)
        });
        result.map_err(|error| self.refuse(trigger, error))
    }

    fn roll_back(&mut self, user: String, to: Option<u64>) -> Result<()> {
        let (active, generations) =
            (self.shared.active(), self.shared.readers.read(Store::generations)?);
        let current = &active.generation;
        let number = to
            .or(current.replaced)
            .ok_or_else(|| Problem::refused("there is no earlier generation to roll back to"))?;
        let target = generations.into_iter().find(|generation| generation.number == number);
        let target = target.ok_or_else(|| {
            Problem::refused(format_args!(
                "generation {number} is not among those that are kept; see `policy history`"
            ))
        })?;
        // The hardware and who may do what are not policy, and stay as they are.
        let config = Config {
            policy_config: target.config.policy_config,
            shadow: target.config.shadow,
            ..current.config.clone()
        };
        let generation = Generation {
            number: current.number + 1,
            replaced: target.replaced,
            is_rollback: true,
            config,
        };
        let trigger = Trigger::Rollback(user);
        let result = self
            .builder
            .gather(generation.config.clone(), Sources::Stored)
            .and_then(|candidate| self.install(&trigger, generation, &candidate));
        result.map_err(|error| self.refuse(&trigger, error))
    }

    fn install(
        &self,
        trigger: &Trigger,
        generation: Generation,
        candidate: &candidate::Candidate,
    ) -> std::result::Result<(), String> {
        let (mut active, policies) = self.builder.build(generation, candidate)?;
        let snapshot = self.shared.snapshot().map_err(|problem| problem.message)?;
        let changes = changes(&snapshot.active.generation.config, &active.generation.config);
        let engine = |active: &Active| active.generation.config.engine.as_ref().map(Engine::name);
        match (engine(&snapshot.active), engine(&active)) {
            (Some(old), Some(new)) if old == new => {
                active = active.on(snapshot.active.groups.clone())?
            }
            (old, new)
                if old != new
                    && snapshot.state.booked().len() + snapshot.state.queued().len() > 0 =>
            {
                return Err("another engine cannot take over live jobs; let them end, or use another state folder".into());
            }
            _ => {}
        }
        trial::run(snapshot.state, &active)?;
        self.builder.store_components(candidate)?;
        let number = active.generation.number;
        let (entry, active_policies) = (
            trigger.entry(number, None, changes.clone()),
            Some(Box::new((Arc::new(active), policies))),
        );
        ask_blocking(&self.shared.daemon, |reply| Message::Swap(entry, active_policies, reply))
            .map_err(|problem| problem.message)?;
        tracing::info!(
            "generation {number} is active: {}",
            if changes.is_empty() { "nothing changed".into() } else { changes.join("; ") }
        );
        self.shared.announce(Announcement::Swap { generation: number, error: None });
        if let Ok(generations) = self.shared.readers.read(Store::generations) {
            self.builder.sweep_components(generations);
        }
        Ok(())
    }

    fn refuse(&mut self, trigger: &Trigger, error: String) -> Problem {
        let generation = self.shared.active().generation.number;
        let problem =
            Problem::refused(format_args!("generation {generation} stays active: {error}"));
        tracing::error!("{problem}");
        let entry = trigger.entry(generation, Some(error.clone()), Vec::new());
        if ask_blocking(&self.shared.daemon, |reply| Message::Swap(entry, None, reply)).is_err() {
            // The disk is to blame and not the files, so touching them must be worth another try.
            self.last_seen = None;
        }
        self.shared.announce(Announcement::Swap { generation, error: Some(error.clone()) });
        let mut status = self.shared.status();
        (status.last_error, status.counters.swaps_refused) =
            (Some(error), status.counters.swaps_refused + 1);
        problem
    }

    fn try_out(&self, policy_config: PolicyConfig) -> Result<Comparison> {
        let current = self.shared.active().generation.clone();
        let config = Config { policy_config, shadow: None, ..current.config.clone() };
        let candidate = self.builder.gather(config, Sources::Stored).map_err(Problem::bad)?;
        let (_, others) = self.builder.build(current, &candidate).map_err(Problem::bad)?;
        let (snapshot, now) = (self.shared.snapshot()?, now());
        let ours = snapshot.active.shadow_instances().map_err(Problem::internal)?;
        let [ours, others] = [ours, others].map(|it| play(&snapshot.state, now, it, TRY_LIMIT));
        Ok(compare(&snapshot.state, now, &ours, &others))
    }
}

//! The loader: turns edited files into a new generation, off the scheduling thread.

mod candidate;
mod changes;
mod error;
pub(crate) mod trial;
mod watch;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

pub(crate) use candidate::{ConfigBuilder, Sources};
use changes::changes;
use error::SwapError;
use slotwise_engines::now;
use slotwise_formats::config::Config;
use slotwise_formats::engine::Engine;
use slotwise_formats::policy::PolicyConfig;
use watch::Watch;

use crate::active::Active;
use crate::compare::compare;
use crate::lookahead::{TRY_LIMIT, play};
use crate::message::Message;
use crate::problem::{Problem, Result};
use crate::reply::{answer, ask_blocking};
use crate::request::{Request, Trigger};
use crate::shared::Shared;
use crate::store::{Generation, Store};
use crate::wire::{Announcement, Comparison};

/// An edit is taken up once the files have been left alone for this long.
const QUIET: Duration = Duration::from_millis(100);
/// A file that is still open for writing gets this long to be finished.
const QUIET_WHILE_OPEN: Duration = Duration::from_secs(10);

/// What the files held.
#[derive(PartialEq)]
enum Seen {
    Config(Box<Config>),
    /// A mistake, as it was reported. The same report is not made twice in a row.
    Reported(String),
}

pub(crate) struct Loader {
    shared: Arc<Shared>,
    builder: ConfigBuilder,
    watch: Watch,
    /// What the files said when they were last read. Until they say something else, only an
    /// explicit reload acts on them, so a rollback stands.
    last_seen: Option<Seen>,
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
            last_seen: last_seen.map(|config| Seen::Config(Box::new(config))),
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
        let mut files = Vec::new();
        if let Some(file) = &self.builder.config_file {
            files.push(file.clone());
        }
        self.watch.cover(&files, false);
        let read = self.builder.read_config().and_then(|mut config| {
            files.extend(candidate::named_files(&mut config));
            self.watch.cover(&files, true);
            self.builder.gather(config, Sources::Files)
        });
        let seen = match &read {
            Ok(candidate) => Seen::Config(Box::new(candidate.config.clone())),
            Err(error) => Seen::Reported(error.to_string()),
        };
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
                return Err(SwapError::NeedsRestart);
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
    ) -> std::result::Result<(), SwapError> {
        let (mut active, policies) = self.builder.build(generation, candidate)?;
        let snapshot = self.shared.snapshot()?;
        let changes = changes(&snapshot.active.generation.config, &active.generation.config);
        let engine = |active: &Active| active.generation.config.engine.as_ref().map(Engine::name);
        match (engine(&snapshot.active), engine(&active)) {
            (Some(old), Some(new)) if old == new => {
                active = active.on(snapshot.active.groups.clone()).map_err(SwapError::Invalid)?
            }
            (old, new)
                if old != new
                    && snapshot.state.booked().len() + snapshot.state.queued().len() > 0 =>
            {
                return Err(SwapError::LiveJobs);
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
        ask_blocking(&self.shared.daemon, |reply| Message::Swap(entry, active_policies, reply))?;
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

    fn refuse(&mut self, trigger: &Trigger, error: SwapError) -> Problem {
        let error = error.to_string();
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
        status.last_error = Some(error);
        status.counters.swaps_refused += 1;
        problem
    }

    fn try_out(&self, policy_config: PolicyConfig) -> Result<Comparison> {
        let current = self.shared.active().generation.clone();
        let config = Config { policy_config, shadow: None, ..current.config.clone() };
        let candidate = self.builder.gather(config, Sources::Stored).map_err(Problem::bad)?;
        let (_, others) = self.builder.build(current, &candidate).map_err(Problem::bad)?;
        let (snapshot, now) = (self.shared.snapshot()?, now());
        let ours = snapshot.active.shadow_instances().map_err(Problem::internal)?;
        let [ours, others] = play(&snapshot.state, now, [ours, others], TRY_LIMIT);
        Ok(compare(&snapshot.state, now, &ours, &others))
    }
}

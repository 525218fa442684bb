//! The thread that reads the files, and compiles and tries what they say.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use slotwise_core::Policies;
use slotwise_engines::now;
use slotwise_formats::config::Config;
use slotwise_formats::engine::Engine;

use super::cancellation::Cancellation;
use super::candidate::{self, Candidate};
use super::installer::Installer;
use super::start::{needs_restart, runs_new_files};
use super::watch::Watch;
use super::{Sources, SwapError, trial, what_if};
use crate::active::Active;
use crate::audit::audit;
use crate::compare::compare;
use crate::lookahead::{TRY_LIMIT, play};
use crate::message::Message;
use crate::problem::Problem;
use crate::reply::{Reply, answer};
use crate::request::Trigger;
use crate::shared::Shared;
use crate::store::Generation;
use crate::wire::{Comparison, TryBody, TryQuery};

pub(super) enum Task {
    /// See [`Request::Start`](crate::request::Request::Start).
    Start {
        is_awaited: bool,
        reply: Reply<()>,
    },
    Edit,
    Reload(Trigger, Reply<()>),
    Try(Box<TryBody>, TryQuery, Reply<Comparison>),
}

/// What the files held.
#[derive(PartialEq)]
enum Seen {
    Config(Box<Config>),
    /// A mistake, as it was reported. The same report is not made twice in a row.
    Reported(String),
}

struct Reading {
    candidate: Result<Candidate, SwapError>,
    /// Whether the files said something else the last time.
    is_news: bool,
}

pub(super) struct Reloader {
    shared: Arc<Shared>,
    installer: Arc<Installer>,
    watch: Watch,
    /// What the files said when they were last read. Until they say something else, only an
    /// explicit reload acts on them, so a rollback stands.
    last_seen: Option<Seen>,
    /// That of the task in hand.
    cancellation: Arc<Cancellation>,
    /// Whether `tcp` and `engine` are in use, and so can no longer change.
    is_serving: bool,
}

impl Reloader {
    pub(super) fn new(
        shared: Arc<Shared>,
        installer: Arc<Installer>,
        last_seen: Option<Config>,
    ) -> Self {
        Self {
            watch: Watch::new(shared.loader.clone()),
            shared,
            installer,
            last_seen: last_seen.map(|config| Seen::Config(Box::new(config))),
            cancellation: Arc::default(),
            is_serving: false,
        }
    }

    pub(super) fn run(mut self, tasks: &Receiver<(Task, Arc<Cancellation>)>) {
        for (task, cancellation) in tasks {
            self.cancellation = cancellation;
            match task {
                Task::Start { is_awaited, reply } => self.on_start(is_awaited, reply),
                Task::Edit => {
                    let Reading { candidate, is_news } = self.read();
                    if is_news {
                        let _reported = self.swap_in(&Trigger::Edit, candidate);
                    }
                }
                Task::Reload(trigger, reply) => {
                    let candidate = self.read().candidate;
                    answer(reply, self.swap_in(&trigger, candidate));
                }
                Task::Try(body, query, reply) => {
                    answer(reply, self.try_out(*body, &query));
                }
            }
        }
    }

    fn on_start(&mut self, is_awaited: bool, reply: Reply<()>) {
        self.is_serving = !is_awaited;
        let (Reading { candidate, is_news }, active) = (self.read(), self.shared.active());
        let may_be_slow =
            candidate.as_ref().is_ok_and(|it| runs_new_files(&active.generation.config, it));
        let mut reply = Some(reply);
        if let Some(reply) = reply.take_if(|_| may_be_slow && !is_awaited) {
            answer(reply, Ok(()));
        }
        let swapped = if is_news { self.swap_in(&Trigger::Start, candidate) } else { Ok(()) };
        self.is_serving = true;
        if let Some(reply) = reply {
            answer(reply, swapped);
        }
    }

    fn read(&mut self) -> Reading {
        // Each file is watched before it is read, so that no edit falls between the two.
        let builder = self.installer.builder();
        let mut files = Vec::from_iter(builder.config_file.clone());
        self.watch.cover(&files, false);
        let candidate = builder.read_config().and_then(|mut config| {
            files.extend(candidate::named_files(&mut config));
            self.watch.cover(&files, true);
            builder.gather(config, Sources::Files)
        });
        let seen = match &candidate {
            Ok(candidate) => Seen::Config(Box::new(candidate.config.clone())),
            Err(error) => Seen::Reported(error.to_string()),
        };
        let is_news = self.last_seen.as_ref() != Some(&seen);
        self.last_seen = Some(seen);
        Reading { candidate, is_news }
    }

    fn swap_in(
        &mut self,
        trigger: &Trigger,
        candidate: Result<Candidate, SwapError>,
    ) -> Result<(), Problem> {
        let swapped = candidate.and_then(|candidate| {
            let prepared = self.prepare(&candidate);
            let mut turn = self.installer.turn();
            // This comes first, since being cancelled is also what makes the other steps fail.
            self.cancellation.check()?;
            turn.activate(trigger, &candidate, prepared?, None)
        });
        swapped.map_err(|error| {
            let refusal = self.installer.refuse(trigger, &error);
            if !refusal.is_recorded {
                // The disk is to blame and not the files, so touching them must be worth another try.
                self.last_seen = None;
            }
            refusal.problem
        })
    }

    /// All steps of a swap but the last.
    fn prepare(&self, candidate: &Candidate) -> Result<(Active, Policies), SwapError> {
        self.cancellation.check()?;
        let old = self.shared.active();
        let (current, config) = (&old.generation, &candidate.config);
        if self.is_serving && needs_restart(&current.config, config) {
            return Err(SwapError::NeedsRestart);
        }
        // The same again gets fresh instances, and a clean record, but is no new generation.
        let generation = if *config == current.config && !current.is_rollback {
            current.clone()
        } else {
            let (number, replaced) = (current.number + 1, Some(current.number));
            Generation { number, replaced, is_rollback: false, config: config.clone() }
        };
        let (mut active, policies) = self.build(generation, candidate)?;
        let engine = |config: &Config| config.engine.as_ref().map(Engine::name);
        if engine(&current.config) != engine(config) {
            let state = self.shared.ask_urgently(Message::Snapshot)?.state;
            if state.booked().len() + state.queued().len() > 0 {
                return Err(SwapError::LiveJobs);
            }
        } else if config.engine.is_some() {
            active = active.on_nodes_of(&old);
        }
        let live = || Ok(self.shared.ask_urgently(Message::Snapshot)?.state);
        trial::try_changes(&old, &active, live, &self.cancellation)?;
        Ok((active, policies))
    }

    fn build(
        &self,
        generation: Generation,
        candidate: &Candidate,
    ) -> Result<(Active, Policies), SwapError> {
        let sandbox =
            self.installer.turn().sandbox(&candidate.config, self.cancellation.interrupt())?;
        self.installer.builder().build_in(sandbox, generation, candidate)
    }

    fn try_out(&self, body: TryBody, query: &TryQuery) -> Result<Comparison, Problem> {
        let current = self.shared.active().generation.clone();
        let (config, mut warnings) = what_if::config(&current.config, body);
        let candidate = self.installer.builder().gather(config, Sources::Stored);
        let built = candidate.and_then(|candidate| {
            self.build(Generation { config: candidate.config.clone(), ..current }, &candidate)
        });
        let check = || self.cancellation.check().map_err(Problem::refused);
        check()?;
        let (candidate, others) = built.map_err(Problem::bad)?;
        self.cancellation.cover(&others).map_err(Problem::refused)?;
        let (snapshot, now) = (self.shared.snapshot()?, now());
        let ours = snapshot.active.shadow_instances().map_err(Problem::internal)?;
        let their_state = what_if::state(&snapshot.state, &candidate)?;
        let [ours, others] =
            play([(&snapshot.state, ours), (&their_state, others)], now, TRY_LIMIT);
        check()?;
        let mut comparison =
            compare(&snapshot.state, now, &ours, &others, &self.shared.standings());
        if query.admit {
            let policies = candidate.shadow_instances().map_err(Problem::internal)?;
            self.cancellation.cover(&policies).map_err(Problem::refused)?;
            let moment = (&their_state, now);
            comparison.admit = Some(audit(&self.shared, moment, &candidate, policies)?);
            check()?;
        }
        warnings.extend(candidate.policy_loader.unknown_keys().warnings());
        Ok(Comparison { warnings, ..comparison })
    }
}

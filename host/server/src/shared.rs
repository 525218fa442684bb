//! What the daemon's threads can see of each other without waiting.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use slotwise_controller::Site;
use slotwise_core::{Cluster, Hook, Outage, Policies, State, Time};
use slotwise_engines::external::Amounts;
use slotwise_engines::local::Hardware;
use slotwise_formats::cluster::{self, GroupEntry};
use slotwise_formats::quota::Rulebook;
use slotwise_formats::text::{excerpt, suggest};
use slotwise_sandbox::{LoadError, LoadedPolicy, PolicyLoader};
use tokio::sync::{broadcast, oneshot, watch};

use crate::clock::Clock;
use crate::daemon::Message;
use crate::forecaster::{Forecast, Nudge};
use crate::lookahead::Estimates;
use crate::metrics::Counters;
use crate::problem::{Problem, Result};
use crate::store::{Generation, Readers};
use crate::wire::{ActivePolicy, Announcement, Comparison, LastFault, PolicyStatus};
use crate::{StateFolder, swap};

/// How many announcements a listener may fall behind by.
const ANNOUNCEMENTS_KEPT: usize = 16_384;

/// Where an answer goes. Both tasks and threads can wait for it.
pub(crate) type Reply<T> = oneshot::Sender<Result<T>>;

/// A panic in any of the daemon's threads ends the process, so a poisoned lock needs no care.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A generation, compiled and in office.
#[derive(Clone)]
pub(crate) struct Active {
    pub(crate) generation: Generation,
    /// The configuration's, or the engine's nodes.
    pub(crate) groups: Vec<GroupEntry>,
    pub(crate) cluster: Arc<Cluster>,
    /// One for each entry of `unavailable`.
    pub(crate) outages: Vec<Outage>,
    pub(crate) rulebook: Rulebook,
    /// Those of the rulebook.
    pub(crate) warnings: Vec<String>,
    /// Has every plugin loaded, so that more instances cost no compiling.
    pub(crate) policy_loader: PolicyLoader,
    pub(crate) loaded: Vec<LoadedPolicy>,
    /// The policy set of each queue, the default one included.
    pub(crate) policy_sets: BTreeMap<String, usize>,
}

impl Active {
    /// The same generation on an engine's nodes.
    pub(crate) fn on(&self, groups: Vec<GroupEntry>) -> std::result::Result<Self, String> {
        Ok(Self { cluster: Arc::new(cluster::build(&groups)?), groups, ..self.clone() })
    }

    pub(crate) fn site(&self) -> Site {
        Site {
            queues: self.generation.config.policy_config.queues.clone(),
            rulebook: self.rulebook.clone(),
        }
    }

    pub(crate) fn check_queue(&self, queue: &str) -> Result<()> {
        if self.policy_sets.contains_key(queue) {
            return Ok(());
        }
        let fix = suggest(queue, self.policy_sets.keys().map(String::as_str));
        Err(Problem::refused(format_args!("there is no queue `{}`; {fix}", excerpt(queue, 60))))
    }

    pub(crate) fn is_admin(&self, uid: u32, user: &str) -> bool {
        [0, nix::unistd::geteuid().as_raw()].contains(&uid)
            || self.generation.config.admins.iter().any(|admin| admin == user)
    }

    /// More instances of the same policies, for plans that decide nothing.
    pub(crate) fn shadow_instances(&self) -> std::result::Result<Policies, LoadError> {
        Ok(self.policy_loader.clone().instantiate(&self.generation.config.policy_config)?.policies)
    }
}

/// The live state, which its receiver may plan on without changing it.
pub(crate) struct Snapshot {
    pub(crate) state: Arc<State>,
    pub(crate) active: Arc<Active>,
    pub(crate) version: u64,
}

/// What an engine last said of a node.
#[derive(Clone, Default)]
pub(crate) struct NodeStatus {
    pub(crate) down: Option<String>,
    pub(crate) foreign: Amounts,
}

pub(crate) struct Status {
    pub(crate) active: Arc<Active>,
    pub(crate) last_error: Option<String>,
    pub(crate) last_fault: Option<LastFault>,
    /// Until when, by policy set, hook and name.
    pub(crate) set_aside: BTreeMap<(usize, Hook, Arc<str>), Time>,
    pub(crate) paused: BTreeMap<String, String>,
    pub(crate) shadow: Option<Comparison>,
    /// Why changes are not reaching the disk, if they are not.
    pub(crate) unwritten: Option<String>,
    /// Why the engine starts nothing, if it does not.
    pub(crate) engine_problem: Option<String>,
    /// By name, once an engine has been heard from. A node that it has dropped is not here.
    pub(crate) nodes: Option<Arc<BTreeMap<String, NodeStatus>>>,
    pub(crate) counters: Counters,
}

pub(crate) struct Shared {
    pub(crate) clock: Box<dyn Clock>,
    pub(crate) folder: StateFolder,
    pub(crate) hardware: Hardware,
    pub(crate) readers: Readers,
    pub(crate) daemon: Sender<Message>,
    pub(crate) loader: Sender<swap::Request>,
    pub(crate) forecaster: Sender<Nudge>,
    pub(crate) status: Mutex<Status>,
    /// Goes up whenever a change has reached the disk.
    pub(crate) version: watch::Sender<u64>,
    pub(crate) forecast: watch::Sender<Arc<Forecast>>,
    pub(crate) estimates: watch::Sender<Arc<Estimates>>,
    pub(crate) announcements: broadcast::Sender<Announcement>,
}

/// Where the threads find what is sent to them.
pub(crate) struct Inboxes {
    pub(crate) daemon: Receiver<Message>,
    pub(crate) loader: Receiver<swap::Request>,
    pub(crate) forecaster: Receiver<Nudge>,
}

impl Shared {
    pub(crate) fn new(
        folder: StateFolder,
        hardware: Hardware,
        active: Active,
        clock: Box<dyn Clock>,
    ) -> (Arc<Self>, Inboxes) {
        let ((daemon, messages), (loader, requests), (forecaster, nudges)) =
            (mpsc::channel(), mpsc::channel(), mpsc::channel());
        let status = Status {
            active: Arc::new(active),
            last_error: None,
            last_fault: None,
            set_aside: BTreeMap::new(),
            paused: BTreeMap::new(),
            shadow: None,
            unwritten: None,
            engine_problem: None,
            nodes: None,
            counters: Default::default(),
        };
        let shared = Arc::new(Self {
            clock,
            readers: Readers::new(folder.database()),
            status: Mutex::new(status),
            version: watch::Sender::new(0),
            forecast: watch::Sender::default(),
            estimates: watch::Sender::default(),
            announcements: broadcast::Sender::new(ANNOUNCEMENTS_KEPT),
            folder,
            hardware,
            daemon,
            loader,
            forecaster,
        });
        (shared, Inboxes { daemon: messages, loader: requests, forecaster: nudges })
    }

    pub(crate) fn now(&self) -> Time {
        self.clock.time_of_day().as_secs() as Time
    }

    pub(crate) fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    pub(crate) fn active(&self) -> Arc<Active> {
        Arc::clone(&self.status().active)
    }

    pub(crate) fn announce(&self, announcement: Announcement) {
        let _nobody_listens = self.announcements.send(announcement);
    }

    /// Tells whoever waits for jobs, and the advisor, that the state has moved on.
    pub(crate) fn advance(&self) {
        self.version.send_modify(|version| *version += 1);
        let _stopped = self.forecaster.send(Nudge::Changed);
    }

    /// Blocks until the daemon is between two cycles.
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        ask_blocking(&self.daemon, Message::Snapshot)
    }

    pub(crate) fn policy_status(&self) -> PolicyStatus {
        let status = self.status();
        let Active { generation, loaded, policy_sets, .. } = &*status.active;
        let mut active = Vec::new();
        for (queue, &set) in policy_sets {
            for LoadedPolicy { hook, choice, plugin, usage, .. } in
                loaded.iter().filter(|loaded| loaded.policy_set == set)
            {
                let name = plugin.description().name.as_str();
                active.push(ActivePolicy {
                    queue: queue.clone(),
                    hook: hook.name().into(),
                    name: name.into(),
                    digest: plugin.digest().to_string(),
                    source: choice.plugin.clone(),
                    settings: choice.settings.clone(),
                    calls: usage.calls(),
                    faults: usage.faults(),
                    seconds: usage.time().as_secs_f64(),
                    memory_bytes: usage.memory_bytes(),
                    set_aside_until: status.set_aside.get(&(set, *hook, name.into())).copied(),
                });
            }
        }
        PolicyStatus {
            generation: generation.number,
            last_error: status.last_error.clone(),
            warnings: status
                .engine_problem
                .iter()
                .chain(&status.active.warnings)
                .cloned()
                .collect(),
            active,
            paused: status.paused.clone(),
            last_fault: status.last_fault.clone(),
            shadow: status.shadow.clone(),
            policy_config: generation.config.policy_config.clone(),
        }
    }
}

fn send<M, T>(to: &Sender<M>, message: impl FnOnce(Reply<T>) -> M) -> oneshot::Receiver<Result<T>> {
    let (reply, answer) = oneshot::channel();
    let _the_reply_is_dropped_with_it = to.send(message(reply));
    answer
}

/// Puts a question to one of the daemon's threads.
pub(crate) async fn ask<M, T>(to: &Sender<M>, message: impl FnOnce(Reply<T>) -> M) -> Result<T> {
    send(to, message).await.map_err(|_| Problem::stopping())?
}

/// As [`ask`], from another of them.
pub(crate) fn ask_blocking<M, T>(to: &Sender<M>, message: impl FnOnce(Reply<T>) -> M) -> Result<T> {
    send(to, message).blocking_recv().map_err(|_| Problem::stopping())?
}

pub(crate) fn answer<T>(reply: Reply<T>, result: Result<T>) {
    let _the_asker_has_gone = reply.send(result);
}

/// Starts a thread on which policies can run.
pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<std::thread::JoinHandle<()>> {
    std::thread::Builder::new()
        .name(name.into())
        .stack_size(slotwise_sandbox::THREAD_STACK_BYTES)
        .spawn(work)
}

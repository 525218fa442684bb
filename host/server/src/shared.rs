//! What the daemon's threads can see of each other without waiting.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use slotwise_core::{Hook, JobId, Time};
use slotwise_engines::external::Amounts;
use slotwise_engines::local::Hardware;
use slotwise_formats::config::Config;
use slotwise_formats::policy::OnFailure;
use slotwise_sandbox::LoadedPolicy;
use tokio::sync::{broadcast, watch};

use crate::active::Active;
use crate::attention::Attention;
use crate::changes;
use crate::clock::Clock;
use crate::folder::StateFolder;
use crate::forecast::{Estimates, Forecast, Nudge};
use crate::groups::Groups;
use crate::message::{CallerNews, Message, PruneRequest, Snapshot};
use crate::metrics::Counters;
use crate::problem::Result;
use crate::reply::ask_blocking;
use crate::request::Request;
use crate::standings::Standings;
use crate::store::Readers;
use crate::threads::lock;
use crate::trouble::{Trouble, Troubles};
use crate::waiters::Waiters;
use crate::wire::{ActivePolicy, Announcement, Comparison, LastFault, OrderStatus, PolicyStatus};

/// How many announcements the API may fall behind by.
const ANNOUNCEMENTS_KEPT: usize = 16_384;

/// A turn that lasts longer is trouble.
const TURN_MAX: Duration = Duration::from_secs(5);

/// What an engine last said of a node.
#[derive(Clone, Default)]
pub(crate) struct NodeStatus {
    pub(crate) down: Option<String>,
    pub(crate) foreign: Amounts,
}

pub(crate) struct Status {
    pub(crate) active: Arc<Active>,
    pub(crate) last_error: Option<String>,
    /// After a start, no cycle runs before this or the first swap, since the nodes were edited.
    pub(crate) cycles_held_until: Option<std::time::Instant>,
    pub(crate) last_fault: Option<LastFault>,
    /// Until when, by queue, hook and name.
    pub(crate) set_aside: BTreeMap<(Arc<str>, Hook, Arc<str>), Time>,
    /// What the owners of whole jobs that have broken a policy are told.
    pub(crate) offences: BTreeMap<(JobId, Hook), Arc<str>>,
    pub(crate) paused: BTreeMap<String, String>,
    pub(crate) shadow: Option<Comparison>,
    pub(crate) troubles: Troubles,
    /// By name, once an engine has been heard from. A node that it has dropped is not here.
    pub(crate) nodes: Option<Arc<BTreeMap<String, NodeStatus>>>,
    /// What is missing from the mirror of Slurm's jobs.
    pub(crate) mirror_warnings: Vec<String>,
    /// The nodes on which the engine has lately not started a job, by name.
    pub(crate) node_pauses: Arc<BTreeMap<String, slotwise_engines::external::NodePause>>,
    pub(crate) standings: Arc<Standings>,
    pub(crate) order: Option<OrderStatus>,
    pub(crate) counters: Counters,
}

pub(crate) struct Shared {
    pub(crate) clock: Box<dyn Clock>,
    pub(crate) folder: StateFolder,
    pub(crate) hardware: Hardware,
    pub(crate) readers: Readers,
    pub(crate) groups: Groups,
    pub(crate) daemon: Sender<Message>,
    pub(crate) attention: Attention,
    pub(crate) loader: Sender<Request>,
    pub(crate) end_caller: Sender<CallerNews>,
    pub(crate) pruner: Sender<PruneRequest>,
    pub(crate) forecaster: Sender<Nudge>,
    /// Whether it has heard of a change since its last snapshot. Waking it for each costs throughput.
    pub(crate) is_forecaster_told: AtomicBool,
    pub(crate) status: Mutex<Status>,
    /// Goes up whenever a change has reached the disk.
    pub(crate) version: watch::Sender<u64>,
    pub(crate) forecast: watch::Sender<Arc<Forecast>>,
    pub(crate) estimates: watch::Sender<Arc<Estimates>>,
    pub(crate) announcements: broadcast::Sender<Announcement>,
    pub(crate) waiters: Waiters,
}

/// Where the threads find what is sent to them.
pub(crate) struct Inboxes {
    pub(crate) daemon: Receiver<Message>,
    pub(crate) loader: Receiver<Request>,
    pub(crate) forecaster: Receiver<Nudge>,
    pub(crate) end_caller: Receiver<CallerNews>,
    pub(crate) pruner: Receiver<PruneRequest>,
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
        let ((end_caller, calls), (pruner, prunes)) = (mpsc::channel(), mpsc::channel());
        let status = Status {
            active: Arc::new(active),
            last_error: None,
            cycles_held_until: None,
            last_fault: None,
            set_aside: BTreeMap::new(),
            offences: BTreeMap::new(),
            paused: BTreeMap::new(),
            shadow: None,
            troubles: Troubles::default(),
            nodes: None,
            mirror_warnings: Vec::new(),
            node_pauses: Arc::default(),
            standings: Arc::default(),
            order: None,
            counters: Default::default(),
        };
        let shared = Arc::new(Self {
            clock,
            readers: Readers::new(folder.database()),
            groups: Groups::new(slotwise_engines::group_names),
            attention: Attention::default(),
            is_forecaster_told: AtomicBool::new(false),
            status: Mutex::new(status),
            version: watch::Sender::new(0),
            forecast: watch::Sender::default(),
            estimates: watch::Sender::default(),
            announcements: broadcast::Sender::new(ANNOUNCEMENTS_KEPT),
            waiters: Waiters::default(),
            folder,
            hardware,
            daemon,
            loader,
            end_caller,
            pruner,
            forecaster,
        });
        (
            shared,
            Inboxes {
                daemon: messages,
                loader: requests,
                forecaster: nudges,
                end_caller: calls,
                pruner: prunes,
            },
        )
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

    pub(crate) fn standings(&self) -> Arc<Standings> {
        Arc::clone(&self.status().standings)
    }

    /// Begins, rewords or, with `None`, ends a trouble. Returns whether that is news.
    pub(crate) fn set_trouble(&self, trouble: Trouble, problem: Option<String>) -> bool {
        let earlier = self.status().troubles.set(trouble, problem.clone());
        match (earlier, problem) {
            (earlier, problem) if earlier == problem => return false,
            (_, Some(problem)) => tracing::error!("{problem}"),
            (earlier, None) => tracing::info!("this is over: {}", earlier.unwrap_or_default()),
        }
        // The forecast tells the waiting jobs of it.
        self.advance();
        true
    }

    pub(crate) fn announce(&self, announcement: Announcement) {
        let _nobody_listens = self.announcements.send(announcement);
    }

    /// Tells the forecaster that the state has moved on.
    pub(crate) fn advance(&self) {
        self.version.send_modify(|version| *version += 1);
        if !self.is_forecaster_told.swap(true, Ordering::SeqCst) {
            let _stopped = self.forecaster.send(Nudge::Changed);
        }
    }

    /// Blocks until the daemon is between two cycles.
    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        ask_blocking(&self.daemon, Message::Snapshot)
    }

    /// Also those that begin and end by the clock alone.
    pub(crate) fn troubles(&self) -> Troubles {
        let (turn, now) = (self.attention.turn_time(self.clock.elapsed()), self.now());
        let status = self.status();
        let mut troubles = status.troubles.clone();
        if turn > TURN_MAX {
            let problem = format!("the scheduling thread has been busy for {} s", turn.as_secs());
            troubles.set(Trouble::Loop, Some(problem));
        }
        let mut aside = status.set_aside.iter().filter(|&(_, &until)| now < until);
        if let Some(((queue, hook, policy), _)) = aside.next() {
            let others = if aside.next().is_some() { ", among others" } else { "" };
            let problem =
                format!("the {hook} policy `{policy}` is set aside in queue {queue}{others}");
            troubles.set(Trouble::SetAside, Some(problem));
        }
        troubles
    }

    pub(crate) fn policy_status(&self) -> PolicyStatus {
        let troubles = self.troubles().by_name();
        let status = self.status();
        let Active { generation, loaded, policy_sets, .. } = &*status.active;
        let mut active = Vec::new();
        let Config { policy_config, shadow, .. } = &generation.config;
        for (queue, &set) in policy_sets {
            let table =
                policy_config.queues.get(queue).map_or(&policy_config.policy, |it| &it.policy);
            let pauses = table.on_failure == Some(OnFailure::Pause);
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
                    weight: choice.weight,
                    on_failure: if pauses { "pause" } else { "fallback" }.into(),
                    calls: usage.calls(),
                    faults: usage.faults(),
                    seconds: usage.time().as_secs_f64(),
                    memory_bytes: usage.memory_bytes(),
                    set_aside_until: status
                        .set_aside
                        .get(&(queue.as_str().into(), *hook, name.into()))
                        .copied(),
                });
            }
        }
        PolicyStatus {
            generation: generation.number,
            mode: status.active.mode().map(|mode| mode.name().into()),
            last_error: status.last_error.clone(),
            warnings: status
                .troubles
                .obstacle()
                .iter()
                .chain(&status.active.warnings)
                .chain(&status.mirror_warnings)
                .chain(&status.active.node_warnings)
                .cloned()
                .chain(status.active.policy_loader.unknown_keys().warnings())
                .collect(),
            troubles,
            active,
            paused: status.paused.clone(),
            last_fault: status.last_fault.clone(),
            shadow: status.shadow.clone(),
            shadow_changes: shadow.as_ref().map(|it| changes::of_policies(policy_config, it)),
            order: status.order.clone(),
            policy_config: policy_config.clone(),
        }
    }
}

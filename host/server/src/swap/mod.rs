//! The loader: turns edited files into a new generation, off the scheduling thread.
//!
//! It has two threads. The [reloader](reloader) does all that may take long: reading files,
//! compiling and trying candidates. This one takes the requests, and itself only goes back to what
//! has been in use. So a rollback never waits for a candidate.

mod cancellation;
mod candidate;
mod error;
mod installer;
mod probes;
mod reloader;
mod selection;
mod start;
mod trial;
mod watch;
mod what_if;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use cancellation::Cancellation;
pub(crate) use candidate::{ConfigBuilder, Sources};
use error::SwapError;
use installer::Installer;
use installer::RolledBack;
use reloader::{Reloader, Task};
use slotwise_formats::config::Config;
pub(crate) use start::take_up_edits;
pub(crate) use trial::try_on_idle_cluster;

use crate::changes;
use crate::problem::{Problem, Result};
use crate::reply::answer;
use crate::request::{Request, Trigger};
use crate::shared::Shared;
use crate::store::{Generation, Store};
use crate::threads::spawn;

/// An edit is taken up once the files have been left alone for this long.
const QUIET: Duration = Duration::from_millis(100);
/// A file that is still open for writing gets this long to be finished.
const QUIET_WHILE_OPEN: Duration = Duration::from_secs(10);

/// Starts both threads. `last_seen` is what the files said when they were last swapped in.
pub(crate) fn start(
    shared: &Arc<Shared>,
    builder: ConfigBuilder,
    last_seen: Option<Config>,
    requests: Receiver<Request>,
) -> std::io::Result<()> {
    let installer = Arc::new(Installer::new(Arc::clone(shared), builder));
    let reloader = Reloader::new(Arc::clone(shared), Arc::clone(&installer), last_seen);
    let (tasks, their_tasks) = mpsc::channel();
    spawn("reloader", move || reloader.run(&their_tasks))?;
    let loader =
        Loader { shared: Arc::clone(shared), installer, tasks, cancellation: Arc::default() };
    spawn("loader", move || loader.run(&requests)).map(drop)
}

struct Loader {
    shared: Arc<Shared>,
    installer: Arc<Installer>,
    tasks: Sender<(Task, Arc<Cancellation>)>,
    /// Of all tasks since the last rollback.
    cancellation: Arc<Cancellation>,
}

impl Loader {
    fn run(mut self, requests: &Receiver<Request>) {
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
                Ok(Request::Start { is_awaited, reply }) => {
                    self.delegate(Task::Start { is_awaited, reply });
                }
                Ok(Request::Reload(trigger, reply)) => self.delegate(Task::Reload(trigger, reply)),
                Ok(Request::Try(body, query, reply)) => {
                    self.delegate(Task::Try(body, query, reply));
                }
                Ok(Request::Rollback { user, to, reply }) => {
                    answer(reply, self.roll_back(user, to));
                }
                Ok(Request::ClearNotes { user, notes, reply }) => {
                    answer(reply, self.installer.turn().clear_notes(&Trigger::Notes(user), notes));
                }
                Err(_) if due.take().is_some() => {
                    open.clear();
                    self.delegate(Task::Edit);
                }
                Err(_) => return,
            }
        }
    }

    fn delegate(&self, task: Task) {
        let _stopped = self.tasks.send((task, Arc::clone(&self.cancellation)));
    }

    /// These policies have been in use, so they get no trial.
    fn roll_back(&mut self, user: String, to: Option<u64>) -> Result<()> {
        let mut turn = self.installer.turn();
        let (generation, rolled_back) = self.generation_after_rollback(to)?;
        // A swap that was asked for earlier would undo the rollback when it ended.
        std::mem::take(&mut self.cancellation).cancel();
        let (trigger, builder) = (Trigger::Rollback(user), self.installer.builder());
        let mut swap = || {
            let candidate = builder.gather(generation.config.clone(), Sources::Stored)?;
            let sandbox = turn.sandbox(&candidate.config, self.cancellation.interrupt())?;
            let generation = Generation { config: candidate.config.clone(), ..generation };
            let built = builder.build_in(sandbox, generation, &candidate)?;
            turn.activate(&trigger, &candidate, built, Some(&rolled_back))
        };
        swap().map_err(|error| self.installer.refuse(&trigger, &error).problem)
    }

    fn generation_after_rollback(&self, to: Option<u64>) -> Result<(Generation, RolledBack)> {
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
        // The hardware and who may do what, accounts included, are not policy, and stay as they are.
        let (earlier, mut config) = (&target.config, current.config.clone());
        config.policy_config.clone_from(&earlier.policy_config);
        config.shadow.clone_from(&earlier.shadow);
        config.quotas.time_zone.clone_from(&earlier.quotas.time_zone);
        config.accounting.weights.clone_from(&earlier.accounting.weights);
        let rolled_back = RolledBack { to: number, kept: changes::other_keys(earlier, &config) };
        let number = current.number + 1;
        Ok((
            Generation { number, replaced: target.replaced, is_rollback: true, config },
            rolled_back,
        ))
    }
}

//! Engines that are systems of their own: slotwise decides, and they execute.
//!
//! Each runs on a thread that works from levels, not from edges. It is told which runs should exist,
//! looks at what does, and acts on the difference. So after a break on either side there is nothing
//! to replay: the daemon sends its running jobs again, and the engine looks again.

mod hindrances;
mod kubernetes;
mod mirror;
mod ranking;
mod run_table;
mod slurm;
mod snapshot;
mod standings;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use hindrances::{Hindrances, NodePause, OwnJobs, Whom};
pub use mirror::{Mirror, MirroredEnd, MirroredJob, MirroredRun, Stage, identity};
pub use ranking::{OrderReport, Ranking};
use slotwise_controller::Admitted;
use slotwise_core::{Seconds, Time};
use slotwise_formats::engine::Engine;
pub use slurm::{
    Import, ImportError, OrderError, Purpose, SlurmSite, Undone, UnevenRequest, confine_request,
    fit_request, undo_order,
};
pub use snapshot::{
    Amounts, ClusterSnapshot, ExternalJob, FoundRun, Load, Node, NodeReport, Part, add,
};
pub use standings::{Standing, Standings};

use crate::local::{EnvSource, Launch};
use crate::{Attempt, Exit};

/// The walltime of a job that has none. It is planned with, and never enforced.
pub const UNLIMITED: Seconds = 365 * 86_400;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What the daemon tells an engine.
#[derive(Debug)]
pub enum EngineCommand {
    /// This should run.
    Run(Run),
    /// Every run from before this daemon started has been sent.
    CaughtUp,
    /// Stop this run.
    Stop(Attempt),
    /// Stop this run at this time.
    Evict(Attempt, Time),
    /// The job of the external job with this key has ended, so it must not wait any longer.
    Dismiss(String),
    /// Tell the owner of the external job with this key why it waits.
    Explain(String, String),
    /// Mirror the jobs that have ended since this time, too.
    MirrorSince(Time),
    /// Keep the waiting jobs in this order, in mode `order`.
    Rank(Ranking),
}

/// A job that has been started.
#[derive(Debug)]
pub struct Run {
    /// Which run of which job.
    pub attempt: Attempt,
    /// When it was decided on, or else when the engine has said that it started.
    pub start: Time,
    /// Whether the daemon waits to hear that it has [started](News::Started).
    pub is_awaited: bool,
    /// How long it may run.
    pub walltime: Seconds,
    /// What it holds of each node.
    pub nodes: Vec<(String, Amounts)>,
    /// What it executes.
    pub work: Work,
}

/// Where a job came from.
#[derive(Clone, Debug)]
pub enum Work {
    /// It was submitted to the daemon, and is a task of this group.
    Own(Arc<Launch>, Arc<Admitted>),
    /// It is the external job with this key.
    Adopted(String),
}

/// What an engine tells the daemon.
#[derive(Debug)]
pub enum News {
    /// How things stand. One comes before whatever frees units that a run has used.
    Snapshot(ClusterSnapshot),
    /// A run began at this time, and has this walltime. It is said again if either changes.
    Started(Attempt, Time, Seconds),
    /// A run has not begun yet, for a cause that completes "job 7 ...".
    Delayed(Attempt, String),
    /// These are all that the engine would not start, from now on.
    Hindered(Hindrances),
    /// Why some gates are not served, or with `None` that all are.
    RefusedGates(Option<String>),
    /// A run has ended.
    Exited(Exit),
    /// A run has not started, and no longer can.
    Unstarted(Attempt),
    /// The engine does not answer, for this cause. The next snapshot ends that.
    Unreachable(String),
    /// How far the waiting jobs are in the order that was asked for.
    Ordered(OrderReport),
    /// Another replica leads, and the text says which. The next snapshot ends that.
    Standby(String),
    /// These are all the external jobs that run already, and that the daemon has no run for.
    Found(Vec<FoundRun>),
    /// What the engine does not let slotwise do, or with `None` that it lacks no right.
    LacksRights(Option<String>),
}

/// The way to an engine's thread, which ends when this is dropped.
pub struct Link(Box<dyn Fn(Vec<EngineCommand>) + Send>);

impl Link {
    /// Never blocks.
    pub fn send(&self, commands: Vec<EngineCommand>) {
        if !commands.is_empty() {
            self.0(commands);
        }
    }
}

/// Starts an engine's thread. `origin` tells this daemon's state, which is in `folder`, from any other's.
pub fn connect(
    engine: &Engine,
    origin: Time,
    folder: &Path,
    envs: EnvSource,
    hear: impl Fn(News) + Send + 'static,
) -> std::io::Result<Link> {
    let (thread, hear) = (std::thread::Builder::new().name("engine".into()), Box::new(hear));
    match engine.clone() {
        Engine::Slurm(settings) => {
            let (to, commands) = std::sync::mpsc::channel();
            thread.spawn(move || match settings.mode().mirrors() {
                true => slurm::mirror(settings, origin, &commands, hear),
                false => slurm::drive(settings, origin, envs, &commands, hear),
            })?;
            Ok(Link(Box::new(move |commands| drop(to.send(commands)))))
        }
        Engine::Kubernetes(settings) => {
            let handle = kubernetes::Handle::start(settings, folder, thread, hear)?;
            Ok(Link(Box::new(move |commands| handle.send(commands))))
        }
    }
}

/// How long to leave an engine alone that has failed this often in a row.
fn pause_after(failures: u32) -> Duration {
    (FIRST_PAUSE * (1 << failures.min(16))).min(LONGEST_PAUSE)
}

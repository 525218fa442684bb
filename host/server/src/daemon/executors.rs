//! The daemon's executors. Each turns the controller's commands into messages for whoever runs the
//! jobs: the keeper, or the thread of Slurm or Kubernetes. None of them waits for the other end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_controller::{Admitted, Attempt, Change, Controller, Executor, Owner, Start};
use slotwise_core::Time;
use slotwise_engines::external::{self, Run, Work};
use slotwise_engines::local::{Grant, Launch, keeper};
use slotwise_formats::config::Config;

use crate::inventory::OTHERS;
use crate::shared::Shared;

/// How long a daemon that stops lets its last commands reach the keeper. The next one repeats them.
const FAREWELL: Duration = Duration::from_millis(200);
/// What keeps one run from starting often keeps thousands, and the log may be on the disk that is full.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// The way to whoever runs the jobs.
#[derive(Default)]
enum Link {
    #[default]
    None,
    Keeper(keeper::Link),
    Engine(external::Link),
}

#[derive(Default)]
pub(super) struct Executors {
    link: Link,
    /// Whether the other end has yet to be told of the jobs that run already.
    is_behind: bool,
    /// Whether the keeper has stopped answering. It is sent only stops then, and catches up afterwards.
    is_silent: bool,
    /// The exits that the keeper may forget once the pending changes are written.
    heard: Vec<Attempt>,
    /// Likewise, the runs that it did not start.
    unstarted: Vec<Attempt>,
    /// When the log last said that one had not.
    warned: Option<Instant>,
}

impl Drop for Executors {
    fn drop(&mut self) {
        if let Link::Keeper(link) = std::mem::take(&mut self.link) {
            link.close(FAREWELL);
        }
    }
}

/// What a launch is made from, beside its job.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub(super) shared: &'a Shared,
    pub(super) config: &'a Config,
}

impl Executors {
    pub(super) fn link_keeper(&mut self, link: keeper::Link) {
        self.link = Link::Keeper(link);
        self.is_behind = true;
    }

    pub(super) fn link_engine(&mut self, link: external::Link) {
        self.link = Link::Engine(link);
        self.is_behind = true;
    }

    pub(super) fn unlink(&mut self) {
        self.link = Link::None;
    }

    pub(super) fn set_silent(&mut self, is_silent: bool) {
        self.is_silent = is_silent;
        self.is_behind |= is_silent;
    }

    /// Whether there is a keeper that answers.
    pub(super) fn has_keeper(&self) -> bool {
        matches!(self.link, Link::Keeper(_)) && !self.is_silent
    }

    /// Whether the keeper would stop a run at its first walltime, whatever it is told later.
    pub(super) fn has_fixed_walltimes(&self) -> bool {
        matches!(&self.link, Link::Keeper(link) if !link.changes_walltimes())
    }

    /// Catching up also has a keeper lock the database, which it must do again once that is a new file.
    pub(super) fn catch_up_again(&mut self) {
        self.is_behind = true;
    }

    pub(super) fn acknowledge_unstarted(&mut self, run: Attempt) {
        self.unstarted.push(run);
    }

    /// Logs why a run did not start, unless that was done for another a moment ago.
    pub(super) fn warn_of_unstarted(&mut self, run: Attempt, cause: &str) {
        if self.warned.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
            self.warned = Some(Instant::now());
            tracing::warn!("job {} did not start, and waits again: {cause}", run.job());
        }
    }

    pub(super) fn acknowledge_exit(&mut self, run: Attempt) {
        self.heard.push(run);
    }

    /// Must be called only when everything in memory is on disk, `written` being the latest of it.
    pub(super) fn instruct<'a>(
        &mut self,
        controller: &Controller,
        written: impl Iterator<Item = &'a Change>,
        around: Surroundings<'_>,
    ) {
        if self.is_silent {
            // A launch that still waits for the keeper is then never made.
            let mut stops = Stops::default();
            controller.instruct(written, &mut stops);
            return self.send_stops(stops);
        }
        let (is_behind, launcher) = (std::mem::take(&mut self.is_behind), Launcher::new(around));
        match &self.link {
            Link::None => {}
            Link::Keeper(link) => {
                // These go first, since the next run of each has the same number.
                let commands =
                    self.unstarted.drain(..).map(keeper::KeeperCommand::Forget).collect();
                let mut executor = KeeperExecutor { launcher, commands };
                command(controller, is_behind, written, &mut executor);
                if is_behind {
                    executor.commands.push(keeper::KeeperCommand::CaughtUp);
                }
                executor.commands.extend(self.heard.drain(..).map(keeper::KeeperCommand::Forget));
                link.send(executor.commands);
            }
            Link::Engine(link) => {
                let mut executor = EngineExecutor { launcher, commands: Vec::new() };
                command(controller, is_behind, written, &mut executor);
                if is_behind {
                    executor.commands.push(external::EngineCommand::CaughtUp);
                }
                link.send(executor.commands);
            }
        }
    }

    /// A job that is cancelled may be the one that fills the disk, so it is stopped before that is
    /// written. Its exit is written once there is room.
    pub(super) fn stop_unrecorded(&self, controller: &Controller) {
        // These are repeated until then, and would pile up before a keeper that reads nothing.
        if !self.is_silent {
            let mut stops = Stops::default();
            controller.catch_up(&mut stops);
            self.send_stops(stops);
        }
    }

    fn send_stops(&self, Stops(runs): Stops) {
        let runs = runs.into_iter();
        match &self.link {
            Link::None => {}
            Link::Keeper(link) => link.send(runs.map(keeper::KeeperCommand::Stop).collect()),
            Link::Engine(link) => link.send(runs.map(external::EngineCommand::Stop).collect()),
        }
    }

    /// Sends what only an engine with jobs of its own has a use for.
    pub(super) fn tell_engine(&self, commands: Vec<external::EngineCommand>) {
        if let Link::Engine(link) = &self.link {
            link.send(commands);
        }
    }
}

fn command<'a>(
    controller: &Controller,
    is_behind: bool,
    written: impl Iterator<Item = &'a Change>,
    executor: &mut impl Executor,
) {
    if is_behind {
        controller.catch_up(executor);
    } else {
        controller.instruct(written, executor);
    }
}

/// Collects the runs that are to be stopped, and does nothing else.
#[derive(Default)]
struct Stops(Vec<Attempt>);

impl Executor for Stops {
    fn start(&mut self, _: Start<'_>) {}

    fn evict(&mut self, _: Attempt, _: Time) {}

    fn stop(&mut self, run: Attempt) {
        self.0.push(run);
    }
}

struct Launcher<'a> {
    around: Surroundings<'a>,
    /// Whose folder of logs was last seen to.
    furnished: Option<Owner>,
}

impl<'a> Launcher<'a> {
    fn new(around: Surroundings<'a>) -> Self {
        Self { around, furnished: None }
    }

    fn launch(&mut self, run: Start<'_>, admitted: &Admitted, grant: Grant) -> Launch {
        let (Surroundings { shared, config }, owner) = (self.around, admitted.owner);
        if self.furnished.replace(owner) != Some(owner) {
            // A restore, or an admin who cleans up, may have removed it since the submission.
            let _the_launch_says_why = shared.folder.make_log_folder(owner);
        }
        let output = shared.folder.log(owner.uid, run.job.id);
        let mut launch = Launch::new(run, &admitted.spec, grant, output, config.run_settings());
        if owner.uid != nix::unistd::geteuid().as_raw() {
            launch.owner = Some(owner);
        }
        // A process reports to this daemon, wherever the one who submitted it found that.
        if admitted.spec.elastic.is_some() {
            launch
                .env
                .push(("SLOTWISE_STATE".into(), shared.folder.path().to_string_lossy().into()));
        }
        launch
    }
}

struct KeeperExecutor<'a> {
    launcher: Launcher<'a>,
    commands: Vec<keeper::KeeperCommand>,
}

impl Executor for KeeperExecutor<'_> {
    fn start(&mut self, run: Start<'_>) {
        let Some(admitted) = run.admitted else { return };
        let grant =
            self.launcher.around.shared.hardware.grant(run.cluster, run.job.id, run.booking);
        let launch = self.launcher.launch(run, admitted, grant);
        self.commands.push(keeper::KeeperCommand::Launch(launch.into(), Arc::clone(admitted)));
    }

    fn evict(&mut self, run: Attempt, until: Time) {
        self.commands.push(keeper::KeeperCommand::Evict(run, until));
    }

    fn stop(&mut self, run: Attempt) {
        self.commands.push(keeper::KeeperCommand::Stop(run));
    }
}

struct EngineExecutor<'a> {
    launcher: Launcher<'a>,
    commands: Vec<external::EngineCommand>,
}

impl Executor for EngineExecutor<'_> {
    fn start(&mut self, run: Start<'_>) {
        let Start { attempt, job, booking, cluster, admitted: Some(admitted), is_awaited } = run
        else {
            return;
        };
        let work = match &admitted.spec.adopted {
            // A run that an engine is not told of is one that it cannot be told to stop.
            Some(adopted) if adopted.is_mirrored => return,
            Some(adopted) => Work::Adopted(adopted.key.clone()),
            None => {
                let grant = Grant::unbound(cluster, job.id, booking);
                let mut launch = self.launcher.launch(run, admitted, grant);
                if let Some(&first) = cluster.nodes_of(&booking.units).first() {
                    launch.move_to(cluster.node_name(first), run, &admitted.spec);
                }
                Work::Own(Arc::new(launch), Arc::clone(admitted))
            }
        };
        let mut nodes = Vec::new();
        for node in cluster.nodes_of(&booking.units) {
            let mut counts =
                cluster.amounts(&booking.units.within(cluster.node_units(node)).collect());
            counts.remove(OTHERS);
            let amounts = counts.into_iter().map(|(level, count)| (level.into(), count));
            nodes.push((cluster.node_name(node).into(), amounts.collect()));
        }
        let (start, walltime) = (booking.start, booking.walltime);
        self.commands.push(external::EngineCommand::Run(Run {
            attempt,
            start,
            is_awaited,
            walltime,
            nodes,
            work,
        }));
    }

    fn evict(&mut self, run: Attempt, until: Time) {
        self.commands.push(external::EngineCommand::Evict(run, until));
    }

    fn stop(&mut self, run: Attempt) {
        self.commands.push(external::EngineCommand::Stop(run));
    }
}

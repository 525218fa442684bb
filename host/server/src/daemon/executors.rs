//! The daemon's executors. Each turns the controller's commands into messages for whoever runs the
//! jobs: the keeper, or the thread of Slurm or Kubernetes.

use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_controller::{Admitted, Attempt, Change, Controller, Executor, Start};
use slotwise_core::{JobId, Time};
use slotwise_engines::external::{self, Run, Work};
use slotwise_engines::local::{DEFAULT_GRACE, Grant, Launch, keeper};
use slotwise_formats::config::Config;

use crate::shared::Shared;
use crate::store::Store;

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
    /// The exits that the keeper may forget once the pending changes are written.
    heard: Vec<Attempt>,
    env: LastEnv,
}

/// The environment of the last job that was launched; the next task is likely of it too.
type LastEnv = Option<(JobId, BTreeMap<String, String>)>;

/// What a launch is made from, beside its job.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub(super) shared: &'a Shared,
    pub(super) store: &'a Store,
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

    pub(super) fn has_keeper(&self) -> bool {
        matches!(self.link, Link::Keeper(_))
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
        let is_behind = std::mem::take(&mut self.is_behind);
        let launcher = Launcher { around, env: &mut self.env };
        match &mut self.link {
            Link::None => {}
            Link::Keeper(link) => {
                let mut executor = KeeperExecutor { launcher, commands: Vec::new() };
                command(controller, is_behind, written, &mut executor);
                if is_behind {
                    executor.commands.push(keeper::KeeperCommand::CaughtUp);
                }
                executor.commands.extend(self.heard.drain(..).map(keeper::KeeperCommand::Forget));
                link.send(&executor.commands);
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

    /// A job that is cancelled may be the one that fills the disk. Its exit waits in the keeper.
    pub(super) fn stop_unrecorded<'a>(
        &mut self,
        controller: &Controller,
        unwritten: impl Iterator<Item = &'a Change>,
        around: Surroundings<'_>,
    ) {
        let Link::Keeper(link) = &mut self.link else { return };
        let launcher = Launcher { around, env: &mut self.env };
        let mut executor = KeeperExecutor { launcher, commands: Vec::new() };
        controller
            .instruct(unwritten.filter(|it| matches!(it, Change::Stopping(_))), &mut executor);
        link.send(&executor.commands);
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

struct Launcher<'a> {
    around: Surroundings<'a>,
    env: &'a mut LastEnv,
}

impl Launcher<'_> {
    fn launch(&mut self, run: Start<'_>, admitted: &Admitted, grant: Grant) -> Launch {
        let Surroundings { shared, store, config } = self.around;
        let (whole, owner) = (JobId(*admitted.whole.start()), admitted.owner);
        self.env.take_if(|(last, _)| *last != whole);
        // The job is down as started, so stopping here lets the next daemon start it properly.
        let read = || (whole, store.env(whole).expect("the state must stay readable"));
        let (_, env) = self.env.get_or_insert_with(read);
        // A restore, or an admin who cleans up, may have removed it since the submission.
        let _the_launch_says_why = shared.folder.make_log_folder(owner);
        let output = shared.folder.log(owner.uid, run.job.id);
        let grace = config.grace.map_or(DEFAULT_GRACE, |grace| grace.0);
        let mut launch = Launch::new((run, &admitted.spec), env, grant, output, grace);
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
        self.commands
            .push(keeper::KeeperCommand::Launch(self.launcher.launch(run, admitted, grant).into()));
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
        let Start { attempt, job, booking, cluster, admitted: Some(admitted) } = run else {
            return;
        };
        let work = match &admitted.spec.adopted {
            Some(adopted) => Work::Adopted(adopted.key.clone()),
            None => {
                let name = match admitted.spec.name.as_str() {
                    "" => format!("slotwise-{}", job.id),
                    name => name.into(),
                };
                let grant = Grant::unbound(cluster, job.id, booking);
                Work::Own(name, Arc::new(self.launcher.launch(run, admitted, grant)))
            }
        };
        let mut nodes = Vec::new();
        for node in cluster.nodes_of(&booking.units) {
            let counts = cluster.counts(&booking.units.within(cluster.node_units(node)).collect());
            let amounts = counts.into_iter().map(|(level, count)| (level.into(), count));
            nodes.push((cluster.node_name(node).into(), amounts.collect()));
        }
        let (start, walltime) = (booking.start, booking.walltime);
        self.commands.push(external::EngineCommand::Run(Run {
            attempt,
            start,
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

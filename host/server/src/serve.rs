//! Starting the daemon, and stopping it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::Receiver;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use slotwise_core::{Policies, Time};
use slotwise_engines::external;
use slotwise_engines::local::{EnvSource, Hardware, keeper};
use slotwise_formats::config::Config;
use slotwise_formats::engine::Engine;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::active::Active;
use crate::clock::SystemClock;
use crate::daemon::Daemon;
use crate::end_caller::EndCaller;
use crate::error::StartError;
use crate::folder::{Claim, StateFolder, check_room};
use crate::message::{CallerNews, Message, PruneRequest};
use crate::request::{Request, Trigger};
use crate::shared::{Inboxes, Shared};
use crate::store::{Generation, Store};
use crate::swap::{self, ConfigBuilder, Sources};
use crate::threads::spawn;
use crate::warden::Warden;
use crate::{api, forecaster, pruner};

/// Threads for queries. Each has a connection to the database.
const QUERY_THREADS_MAX: usize = 16;

/// What a daemon is started with.
#[derive(Debug)]
pub struct Options {
    /// Where its state is.
    pub folder: StateFolder,
    /// Its configuration, if it has one.
    pub config_file: Option<PathBuf>,
    /// Where compiled plugins are cached.
    pub cache: Option<PathBuf>,
    /// Starts a process that calls [`keeper::keep`] on [`StateFolder::keeper`].
    pub keeper: Command,
}

/// Serves until `SIGTERM` or `SIGINT`. Running jobs carry on afterwards.
///
/// The caller must then end the process, whose other threads may still be loading plugins.
pub fn serve(
    Options { folder, config_file, cache, mut keeper }: Options,
) -> Result<(), StartError> {
    // A daemon that has lost a thread would look alive and do nothing. Its state is safe on disk.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(QUERY_THREADS_MAX)
        .enable_all()
        .build();
    let runtime = runtime.map_err(StartError::of)?;
    let signals = runtime.block_on(async {
        // Passing a limit on file sizes must fail the write, as a full disk does, and not end the process.
        let too_large = SignalKind::from_raw(nix::libc::SIGXFSZ);
        [SignalKind::hangup(), SignalKind::terminate(), SignalKind::interrupt(), too_large]
            .map(signal)
    });
    let [Ok(mut hangup), Ok(terminate), Ok(interrupt), Ok(_)] = signals else {
        return Err(StartError::of("signals cannot be caught"));
    };

    // Every client that waits holds a descriptor.
    let (usual, most) = getrlimit(Resource::RLIMIT_NOFILE).map_err(StartError::of)?;
    let _stays_as_it_was = setrlimit(Resource::RLIMIT_NOFILE, most, most);
    keeper.env(keeper::OPEN_FILES_VARIABLE, usual.to_string());
    // Huge pages would only be split by the keeper's next fork, which then has more to copy.
    keeper.env("MIMALLOC_ALLOW_THP", "0");

    let hardware = Hardware::detect().map_err(StartError::of)?;
    let config_file = config_file.map(std::path::absolute).transpose().map_err(StartError::of)?;
    let builder = ConfigBuilder::new(folder.clone(), config_file, cache, &hardware);
    let edited = builder.read_config().map_err(StartError::of)?;
    let claim = Claim::take(&folder).map_err(StartError::of)?;
    // A daemon must come up on a full disk too, or nobody could cancel the job that fills it.
    if check_room(folder.path()).is_err() {
        folder.reserve().release();
    }
    let mut stop = StopSignals([terminate, interrupt]);
    // The last generation may have to be compiled again, and a signal should not wait for that.
    let (report, started) = tokio::sync::oneshot::channel();
    spawn("start", move || drop(report.send(start_threads(builder, hardware))))
        .map_err(StartError::of)?;
    let Some(started) = runtime.block_on(stop.or(started)) else { return Ok(()) };
    let Started { shared, daemon, calls, prunes } = started.map_err(StartError::of)??;
    Warden::start(&shared, claim).map_err(StartError::of)?;
    let origin = shared.readers.read(Store::origin).map_err(StartError::of)?;

    let mut end_caller = None;
    let served = runtime.block_on(stop.or(async {
        swap::take_up_edits(&shared, &edited).await;
        check_mode(&shared, &edited)?;
        end_caller = Some(EndCaller::start(&shared, calls).map_err(StartError::of)?);
        pruner::start(&shared, prunes).map_err(StartError::of)?;
        api::listen(&shared).await?;
        connect(&shared, keeper, origin).map_err(StartError::of)?;
        while hangup.recv().await.is_some() {
            let unheard = tokio::sync::oneshot::channel().0;
            let _stopped = shared.loader.send(Request::Reload(Trigger::Signal, unheard));
        }
        Ok(())
    }));
    served.transpose()?;
    tracing::info!("stopping; running jobs carry on");
    stop_threads(&shared, daemon, end_caller);
    // The API would put its socket back, so it ends first.
    runtime.shutdown_background();
    let _gone_already = folder.socket().and_then(std::fs::remove_file);
    Ok(())
}

/// An edit that is refused leaves the last generation active. Its mode may write to Slurm, when the
/// admin has just asked for one that does not.
fn check_mode(shared: &Shared, edited: &Config) -> Result<(), StartError> {
    match (shared.active().mode(), edited.engine.as_ref().and_then(Engine::mode)) {
        (Some(last), Some(wanted)) if last != wanted => Err(StartError::of(format!(
            "the mode cannot change from `{}` to `{}`, since the configuration is refused: {}",
            last.name(),
            wanted.name(),
            shared.status().last_error.clone().unwrap_or_default()
        ))),
        _ => Ok(()),
    }
}

/// The daemon's thread ends last, so that it records the last calls of the site's command.
fn stop_threads(shared: &Shared, daemon: JoinHandle<()>, end_caller: Option<JoinHandle<()>>) {
    if let Some(end_caller) = end_caller
        && shared.end_caller.send(CallerNews::Stop).is_ok()
    {
        let _stopped = end_caller.join();
    }
    if shared.daemon.send(Message::Stop).is_ok() {
        shared.attention.interrupt();
        let _stopped = daemon.join();
    }
}

/// `SIGTERM` and `SIGINT`.
struct StopSignals([Signal; 2]);

impl StopSignals {
    /// `None` if a signal comes before the work ends.
    async fn or<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            result = work => Some(result),
            _ = terminate.recv() => None,
            _ = interrupt.recv() => None,
        }
    }
}

/// Gives the daemon whoever executes its jobs.
fn connect(shared: &Arc<Shared>, keeper: Command, origin: Time) -> std::io::Result<()> {
    let (active, daemon) = (shared.active(), shared.daemon.clone());
    let Generation { config, number, .. } = &active.generation;
    let theirs = Arc::clone(shared);
    let envs: EnvSource =
        Arc::new(move |job| theirs.readers.read(|it| it.env(job)).map_err(std::io::Error::other));
    let what = if let Some(engine) = &config.engine {
        // The link begins with the engine's silence, which must not cover news that was quicker.
        let linked = Arc::new(OnceLock::new());
        let awaited = Arc::clone(&linked);
        let link = external::connect(engine, origin, shared.folder.path(), envs, move |news| {
            awaited.wait();
            drop(daemon.send(Message::Engine(news)))
        })?;
        let _stopped = shared.daemon.send(Message::Linked(link));
        linked.get_or_init(|| ());
        engine.name().into()
    } else {
        keeper::connect(shared.folder.keeper(), keeper, envs, move |news| {
            daemon.send(Message::Keeper(news)).is_ok()
        })?;
        Vec::from_iter(config.cluster.iter().map(|group| group.shape.as_str()).take(3)).join(", ")
    };
    tracing::info!(
        "serving {what} from {}, in generation {number}",
        shared.folder.path().display()
    );
    Ok(())
}

/// The daemon's thread, and the inboxes of those that wait for the edited configuration.
struct Started {
    shared: Arc<Shared>,
    daemon: JoinHandle<()>,
    calls: Receiver<CallerNews>,
    prunes: Receiver<PruneRequest>,
}

fn start_threads(builder: ConfigBuilder, hardware: Hardware) -> Result<Started, StartError> {
    let (folder, database) = (builder.folder.clone(), builder.folder.database());
    let store = Store::open(&database, slotwise_engines::now())
        .map_err(StartError::at(database.display()))?;
    folder.furnish().map_err(StartError::of)?;
    let generations = store.generations().map_err(StartError::at(database.display()))?;
    let (mut active, policies) = first_active(&builder, &store, generations.first())?;
    if active.generation.config.engine.is_some() {
        let inventory = store.inventory().map_err(StartError::at(database.display()))?;
        active = active.on(&inventory).map_err(StartError::at(database.display()))?;
    }
    let last_seen = [&active.generation]
        .into_iter()
        .chain(&generations)
        .find(|generation| !generation.is_rollback);
    let last_seen = last_seen.map(|generation| generation.config.clone());

    let clock = Box::new(SystemClock::new());
    let (shared, inboxes) = Shared::new(folder, hardware, active, clock);
    let Inboxes {
        daemon: messages,
        loader: requests,
        forecaster: nudges,
        end_caller: calls,
        pruner: prunes,
    } = inboxes;
    let daemon = Daemon::restore(Arc::clone(&shared), store, policies)
        .map_err(StartError::at(database.display()))?;
    forecaster::start(&shared, nudges)
        .and_then(|()| swap::start(&shared, builder, last_seen, requests))
        .map_err(StartError::of)?;
    let daemon = spawn("daemon", move || daemon.run(&messages)).map_err(StartError::of)?;
    Ok(Started { shared, daemon, calls, prunes })
}

/// The last generation again, from its stored components; or else a first one from the files.
fn first_active(
    builder: &ConfigBuilder,
    store: &Store,
    last: Option<&Generation>,
) -> Result<(Active, Policies), StartError> {
    if let Some(last) = last {
        match builder
            .gather(last.config.clone(), Sources::Stored)
            .and_then(|candidate| builder.build(last.clone(), &candidate))
        {
            Ok(active_policies) => return Ok(active_policies),
            Err(error) => tracing::warn!("generation {} no longer loads: {error}", last.number),
        }
    }
    let candidate = builder
        .read_config()
        .and_then(|config| builder.gather(config, Sources::Files))
        .map_err(StartError::of)?;
    let number = last.map_or(1, |last| last.number + 1);
    let generation = Generation::first(number, candidate.config.clone());
    let active_policies = builder.build(generation.clone(), &candidate).map_err(StartError::of)?;
    builder.store_components(&candidate).map_err(StartError::of)?;
    let record = |store: &Store| {
        store
            .add_generation(&generation)
            .and_then(|()| store.add_swap(&Trigger::Start.entry(number, None, Vec::new())))
    };
    store
        .transact(record)
        .map(|()| active_policies)
        .map_err(StartError::at(builder.folder.database().display()))
}

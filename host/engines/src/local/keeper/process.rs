//! The keeper's own loop.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::journal::{Journal, lost};
use super::{KeeperCommand, OPEN_FILES_VARIABLE, SOCKET, line};
use crate::Exit;
use crate::SocketPath;
use crate::local::Runner;

/// How long a keeper with nothing to do waits for a daemon, or for room to write its journal.
const PATIENCE: Duration = Duration::from_secs(10);

enum Input {
    Connected(UnixStream),
    KeeperCommand(KeeperCommand),
    Disconnected,
    ChildExited,
}

/// Keeps the jobs of the daemon that uses `folder`, until it has neither jobs nor a daemon.
/// Returns at once if another keeper is there.
pub fn keep(folder: &Path) -> io::Result<()> {
    // Signals for the daemon's terminal or process group are not for its jobs.
    let _already_a_leader = nix::unistd::setsid();
    if let Some(files) =
        std::env::var(OPEN_FILES_VARIABLE).ok().and_then(|files| files.parse().ok())
    {
        setrlimit(Resource::RLIMIT_NOFILE, files, getrlimit(Resource::RLIMIT_NOFILE)?.1)?;
    }
    let lock = File::create(folder.join("lock"))?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    let mut keeper =
        Keeper { runner: Runner::new()?, journal: Journal::open(folder), daemon: None };
    let _none_was_left = fs::remove_file(folder.join(SOCKET));
    let listener = UnixListener::bind(SocketPath::new(folder, SOCKET)?)?;

    let (sender, inputs) = mpsc::channel();
    // A signal meant for the daemon must not cost the jobs, so each only makes the keeper look at them.
    let (mut signals, theirs) = (Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGTERM])?, sender.clone());
    thread::spawn(move || signals.forever().try_for_each(|_| theirs.send(Input::ChildExited)).ok());
    thread::spawn(move || {
        listener.incoming().flatten().try_for_each(|daemon| listen_to(daemon, &sender))
    });
    loop {
        let is_needed = keeper.daemon.is_some() || !keeper.runner.is_idle();
        let until_deadline = keeper
            .runner
            .next_deadline()
            .map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let first = inputs.recv_timeout(if is_needed {
            until_deadline.unwrap_or(Duration::MAX)
        } else {
            PATIENCE
        });
        first.into_iter().chain(inputs.try_iter()).for_each(|input| keeper.handle(input));
        keeper.report_exits();
        if keeper.daemon.is_none() && keeper.runner.is_idle() && keeper.journal.close() {
            return Ok(());
        }
    }
}

/// One daemon at a time, so that all orders of a dead one come before any of the next.
fn listen_to(daemon: UnixStream, sender: &Sender<Input>) -> Option<()> {
    sender.send(Input::Connected(daemon.try_clone().ok()?)).ok()?;
    let lines = BufReader::new(daemon).lines().map_while(Result::ok);
    lines
        .map_while(|line| serde_json::from_str(&line).ok())
        .try_for_each(|order| sender.send(Input::KeeperCommand(order)).ok())?;
    sender.send(Input::Disconnected).ok()
}

struct Keeper {
    runner: Runner,
    journal: Journal,
    daemon: Option<UnixStream>,
}

impl Keeper {
    fn handle(&mut self, input: Input) {
        match input {
            Input::Connected(daemon) => {
                self.daemon = Some(daemon);
                self.journal.exits().for_each(|exit| self.tell(exit));
            }
            Input::Disconnected => self.daemon = None,
            Input::ChildExited => self.report_exits(),
            Input::KeeperCommand(KeeperCommand::Launch(launch))
                if self.journal.knows(launch.attempt) =>
            {
                self.runner.bind(launch.attempt, &launch.cpus)
            }
            Input::KeeperCommand(KeeperCommand::Launch(launch)) if !self.journal.is_complete() => {
                self.record(lost(launch.attempt))
            }
            Input::KeeperCommand(KeeperCommand::Launch(launch)) => {
                self.journal.launched(launch.attempt);
                self.runner.launch(&launch);
            }
            Input::KeeperCommand(KeeperCommand::CaughtUp) => self.journal.mark_complete(),
            Input::KeeperCommand(KeeperCommand::Stop(attempt)) => self.runner.stop(attempt.job()),
            Input::KeeperCommand(KeeperCommand::Evict(attempt, until)) => {
                self.runner.evict(attempt.job(), until)
            }
            Input::KeeperCommand(KeeperCommand::Forget(attempt)) => self.journal.forget(attempt),
        }
    }

    fn report_exits(&mut self) {
        self.runner.poll().into_iter().for_each(|exit| self.record(exit));
    }

    fn record(&mut self, exit: Exit) {
        self.journal.exited(exit.clone());
        self.tell(&exit);
        if self.daemon.is_none() {
            self.journal.sync();
        }
    }

    /// If the daemon is gone, the next one is told when it connects.
    fn tell(&self, exit: &Exit) {
        let _told = self.daemon.as_ref().map(|mut daemon| daemon.write_all(&line(exit)));
    }
}

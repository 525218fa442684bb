//! The keeper's own loop.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde::Serialize;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::journal::{Journal, lost};
use super::protocol::{Complaint, Hello, KeeperCommand, VERSION, announced_version, line, lines};
use super::{OPEN_FILES_VARIABLE, SOCKET};
use crate::Exit;
use crate::SocketPath;
use crate::local::Runner;

/// How long a keeper with nothing to do waits for a daemon, or for room to write its journal.
const PATIENCE: Duration = Duration::from_secs(10);

enum Input {
    Connected(UnixStream),
    Command(KeeperCommand),
    Unreadable(serde_json::Error),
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
    thread::spawn(move || {
        for _ in signals.forever() {
            let _leaving = theirs.send(Input::ChildExited);
        }
    });
    thread::spawn(move || {
        for daemon in listener.incoming().flatten() {
            listen_to(&daemon, &sender);
        }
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
        if let Ok(input) = first {
            keeper.handle(input);
        }
        for input in inputs.try_iter() {
            keeper.handle(input);
        }
        keeper.report_exits();
        if keeper.daemon.is_none() && keeper.runner.is_idle() && keeper.journal.close() {
            return Ok(());
        }
    }
}

/// One daemon at a time, so that all commands of a dead one come before any of the next.
fn listen_to(daemon: &UnixStream, sender: &Sender<Input>) -> Option<()> {
    sender.send(Input::Connected(daemon.try_clone().ok()?)).ok()?;
    for line in lines(daemon) {
        let input = match serde_json::from_slice(&line) {
            Ok(command) => Input::Command(command),
            // The daemon is the one that adapts to the other's version.
            Err(_) if announced_version(&line).is_some() => continue,
            Err(error) => Input::Unreadable(error),
        };
        sender.send(input).ok()?;
    }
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
                self.tell(&Hello { version: VERSION });
                if let Some(error) = self.journal.take_damage() {
                    self.tell(&Complaint { unreadable: format!("a line of its journal: {error}") });
                }
                for exit in self.journal.exits() {
                    self.tell(exit);
                }
            }
            Input::Command(command) => self.obey(command),
            Input::Unreadable(error) => {
                self.tell(&Complaint { unreadable: format!("a command: {error}") });
            }
            Input::Disconnected => self.daemon = None,
            Input::ChildExited => self.report_exits(),
        }
    }

    fn obey(&mut self, command: KeeperCommand) {
        match command {
            KeeperCommand::Launch(launch) if self.journal.knows(launch.attempt) => {
                self.runner.bind(launch.attempt, &launch.cpus)
            }
            KeeperCommand::Launch(launch) if !self.journal.is_complete() => {
                self.record(lost(launch.attempt))
            }
            KeeperCommand::Launch(launch) => {
                self.journal.launched(launch.attempt);
                self.runner.launch(&launch);
            }
            KeeperCommand::CaughtUp => self.journal.mark_complete(),
            KeeperCommand::Stop(attempt) => self.runner.stop(attempt.job()),
            KeeperCommand::Evict(attempt, until) => self.runner.evict(attempt.job(), until),
            KeeperCommand::Forget(attempt) => self.journal.forget(attempt),
        }
    }

    fn report_exits(&mut self) {
        for exit in self.runner.poll() {
            self.record(exit);
        }
    }

    fn record(&mut self, exit: Exit) {
        self.journal.exited(exit.clone());
        self.tell(&exit);
        if self.daemon.is_none() {
            self.journal.sync();
        }
    }

    /// If the daemon is gone, the next one is told when it connects.
    fn tell(&self, message: &impl Serialize) {
        if let Some(mut daemon) = self.daemon.as_ref() {
            let _gone = daemon.write_all(&line(message));
        }
    }
}

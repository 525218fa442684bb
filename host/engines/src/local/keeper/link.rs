//! The daemon's end of the connection to its keeper.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use slotwise_formats::text::excerpt;

use super::SOCKET;
use super::handover::Handover;
use super::protocol::{Complaint, Hello, KeeperCommand, VERSION, announced_version, line, lines};
use crate::Exit;
use crate::SocketPath;

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

/// What the daemon hears.
#[derive(Debug)]
pub enum News {
    /// There is a keeper, maybe another than before. Send it every running job again, and then
    /// [`KeeperCommand::CaughtUp`].
    Connected(Link),
    /// A run has ended. It is repeated on each connection until it is [forgotten](KeeperCommand::Forget).
    Exited(Exit),
}

/// A connection to a keeper.
#[derive(Debug)]
pub struct Link(pub UnixStream);

impl Link {
    /// If the keeper is gone, the commands are dropped; a new connection follows.
    pub fn send(&mut self, commands: &[KeeperCommand]) {
        let _broken = self.0.write_all(&commands.iter().map(line).collect::<Vec<_>>().concat());
    }
}

/// What follows a connection.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    /// Connect, and ask for the keeper's version.
    Greet,
    /// Connect without a greeting, at which this keeper hangs up.
    SpeakVersion1,
    /// The daemon has stopped.
    Stop,
}

/// Stays connected to the keeper of `folder` on a thread of its own, until `hear` returns false.
/// When there is no keeper, `command` starts one: it must call [`keep`](super::keep).
pub fn connect(
    folder: PathBuf,
    mut command: Command,
    mut hear: impl FnMut(News) -> bool + Send + 'static,
) -> io::Result<()> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/");
    let stay_connected = move || {
        let (mut pause, mut next) = (FIRST_RETRY, Next::Greet);
        loop {
            let ended =
                SocketPath::new(&folder, SOCKET).and_then(UnixStream::connect).and_then(|keeper| {
                    if next == Next::SpeakVersion1 {
                        listen_to_version_1(&keeper, &mut hear)
                    } else {
                        listen(&keeper, &mut hear)
                    }
                });
            match ended {
                Ok(Next::Stop) => return,
                Ok(wanted) => {
                    next = wanted;
                    pause = FIRST_RETRY;
                }
                Err(error) => {
                    next = Next::Greet;
                    let started =
                        command.spawn().map(|mut keeper| thread::spawn(move || keeper.wait()));
                    if started.is_err() || pause == LONGEST_RETRY {
                        tracing::error!(
                            "no job can start, since the keeper process does not: {}",
                            started.err().unwrap_or(error)
                        );
                    }
                    pause = (pause * 2).min(LONGEST_RETRY);
                }
            }
            thread::sleep(pause);
        }
    };
    thread::Builder::new().name("keeper-link".into()).spawn(stay_connected).map(drop)
}

fn listen(mut keeper: &UnixStream, hear: &mut impl FnMut(News) -> bool) -> io::Result<Next> {
    let _reading_shows_a_break = keeper.write_all(&line(&Hello { version: VERSION }));
    let mut lines = lines(keeper);
    // Exits that are passed over here come again on the next connection.
    let Some(version) = lines.find_map(|line| announced_version(&line)) else {
        return Ok(Next::SpeakVersion1);
    };
    if version > VERSION {
        tracing::error!(
            "no job can start or be stopped, since the keeper process is from a newer slotwise: it \
             speaks version {version}, and this daemon knows up to {VERSION}. Its jobs run on; \
             stop this daemon, and start the newer slotwise again"
        );
        // While it has a connection it stays, and keeps its exits for a daemon that can read them.
        let _broken = io::copy(&mut keeper, &mut io::sink());
        return Ok(Next::Greet);
    }
    if !hear(News::Connected(Link(keeper.try_clone()?))) {
        return Ok(Next::Stop);
    }
    for line in lines {
        if let Some(exit) = read_exit(&line)
            && !hear(News::Exited(exit))
        {
            return Ok(Next::Stop);
        }
    }
    Ok(Next::Greet)
}

fn listen_to_version_1(
    keeper: &UnixStream,
    hear: &mut impl FnMut(News) -> bool,
) -> io::Result<Next> {
    let (handover, link) = Handover::start(keeper)?;
    tracing::info!("the keeper process is from slotwise 1.0, and is replaced once it has no jobs");
    if !hear(News::Connected(link)) {
        return Ok(Next::Stop);
    }
    for line in lines(keeper) {
        // Another keeper has taken its place since the greeting.
        if announced_version(&line).is_some() {
            break;
        }
        let Some(exit) = read_exit(&line) else { continue };
        // This comes first, so that the jobs which the exit makes room for go to the next keeper.
        handover.on_exit(exit.attempt);
        if !hear(News::Exited(exit)) {
            return Ok(Next::Stop);
        }
    }
    // The relay still has the socket open.
    let _already_gone = keeper.shutdown(Shutdown::Both);
    Ok(Next::Greet)
}

/// Any line but an exit is logged.
fn read_exit(line: &[u8]) -> Option<Exit> {
    let error = match serde_json::from_slice(line) {
        Ok(exit) => return Some(exit),
        Err(error) => error,
    };
    if let Ok(Complaint { unreadable }) = serde_json::from_slice(line) {
        tracing::error!("the keeper process cannot read {}", excerpt(&unreadable, 400));
    } else {
        let what = format!("{error}: {}", String::from_utf8_lossy(line));
        tracing::error!("a line from the keeper process cannot be read: {}", excerpt(&what, 400));
    }
    None
}

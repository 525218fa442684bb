//! The daemon's end of the connection to its keeper.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use super::{KeeperCommand, SOCKET, line};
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
    /// If the keeper is gone, the orders are dropped; a new connection follows.
    pub fn send(&mut self, orders: &[KeeperCommand]) {
        let _broken = self.0.write_all(&orders.iter().map(line).collect::<Vec<_>>().concat());
    }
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
        let mut pause = FIRST_RETRY;
        loop {
            match listen(&folder, &mut hear) {
                Ok(false) => return,
                Ok(true) => pause = FIRST_RETRY,
                Err(error) => {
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

/// Returns whether to go on once the connection has ended.
fn listen(folder: &Path, hear: &mut impl FnMut(News) -> bool) -> io::Result<bool> {
    let keeper = UnixStream::connect(SocketPath::new(folder, SOCKET)?)?;
    let link = Link(keeper.try_clone()?);
    let exits =
        BufReader::new(keeper).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
    Ok([News::Connected(link)].into_iter().chain(exits.map(News::Exited)).all(hear))
}

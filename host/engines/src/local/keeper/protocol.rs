//! The messages between a daemon and its keeper, which are lines of JSON on a Unix socket.
//!
//! A keeper with running jobs outlives an upgrade of its daemon, so the two may differ in version.
//! Each end opens a connection with a [`Hello`]. Then the daemon sends [`KeeperCommand`]s, and the
//! keeper sends [`Exit`](crate::Exit)s and [`Complaint`]s.
//!
//! Version 1 is that of slotwise 1.0. It has neither `Hello` nor `Complaint`, and hangs up at the
//! first line that it cannot read. So a keeper that hangs up without a `Hello` has version 1. It
//! reads every command, but its exits have no `seconds`, and it ignores a second `Evict` of a run.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;

use serde::{Deserialize, Serialize};
use slotwise_core::Time;

use crate::Attempt;
use crate::local::Launch;

/// Raise it with any change that a keeper or a daemon of the last version would misread.
pub(super) const VERSION: u32 = 2;

/// The first line from either end. Later versions may add to it, but must keep this field.
#[derive(Deserialize, Serialize)]
pub(super) struct Hello {
    pub(super) version: u32,
}

/// What a keeper could not read. It has no log of its own, so the daemon logs this.
#[derive(Deserialize, Serialize)]
pub(super) struct Complaint {
    pub(super) unreadable: String,
}

/// What the daemon tells the keeper.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeeperCommand {
    /// Run this. If it is known already, only hold it to its processors, which may now be fewer.
    Launch(Box<Launch>),
    /// Every launch from before this connection has been sent again.
    CaughtUp,
    /// Stop this run.
    Stop(Attempt),
    /// Give this run its checkpoint signal, unless it has had that, and stop it by this time.
    Evict(Attempt, Time),
    /// This run's exit is on the daemon's disk.
    Forget(Attempt),
}

pub(super) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages hold only text and numbers");
    line.push(b'\n');
    line
}

/// The lines that come until the connection ends or breaks, without their line ends.
pub(super) fn lines(socket: &UnixStream) -> impl Iterator<Item = Vec<u8>> {
    BufReader::new(socket).split(b'\n').map_while(Result::ok)
}

pub(super) fn announced_version(line: &[u8]) -> Option<u32> {
    serde_json::from_slice(line).ok().map(|Hello { version }| version)
}

#[cfg(test)]
mod tests {
    use slotwise_core::{Ending, JobId, Outcome};

    use super::*;
    use crate::local::Checkpoint;
    use crate::{Exit, Owner};

    fn text(message: &impl Serialize) -> String {
        String::from_utf8(line(message)).unwrap().strip_suffix('\n').unwrap().into()
    }

    #[test]
    fn every_command_is_the_line_that_version_1_reads() {
        let attempt = Attempt::new(JobId(7), 2);
        let launch = Launch {
            attempt,
            owner: Some(Owner { uid: 1000, gid: 100 }),
            words: vec!["echo".into(), "hi".into()],
            env: vec![("A".into(), "b".into())],
            inherits_env: false,
            folder: "/home".into(),
            output: "/logs/7.log".into(),
            cpus: vec![0, 1],
            walltime: 60,
            grace: 5,
            checkpoint: Some(Checkpoint { delay: 10, signal: "USR1".parse().unwrap() }),
        };
        let launch_line = concat!(
            r#"{"launch":{"attempt":{"job":7,"number":2},"owner":{"uid":1000,"gid":100},"#,
            r#""words":["echo","hi"],"env":[["A","b"]],"inherits_env":false,"folder":"/home","#,
            r#""output":"/logs/7.log","cpus":[0,1],"walltime":60,"grace":5,"#,
            r#""checkpoint":{"delay":10,"signal":"USR1"}}}"#,
        );
        for (command, expected) in [
            (KeeperCommand::Launch(launch.into()), launch_line),
            (KeeperCommand::CaughtUp, r#""caught-up""#),
            (KeeperCommand::Stop(attempt), r#"{"stop":{"job":7,"number":2}}"#),
            (KeeperCommand::Evict(attempt, 900), r#"{"evict":[{"job":7,"number":2},900]}"#),
            (KeeperCommand::Forget(attempt), r#"{"forget":{"job":7,"number":2}}"#),
        ] {
            assert_eq!(text(&command), expected);
        }
    }

    #[test]
    fn every_exit_of_version_1_is_read() {
        for (name, outcome) in [
            ("succeeded", Outcome::Succeeded),
            ("failed", Outcome::Failed),
            ("cancelled", Outcome::Cancelled),
            ("timed-out", Outcome::TimedOut),
            ("preempted", Outcome::Preempted),
            ("lost", Outcome::Lost),
        ] {
            let line = r#"{"attempt":{"job":7,"number":2},"outcome":"?","exit_code":3,"at":900,"problem":"why","peak_mib":4}"#
                .replace('?', name);
            let ending = Ending { outcome, exit_code: Some(3) };
            let mut expected = Exit::new(Attempt::new(JobId(7), 2), ending, 900);
            expected.problem = Some("why".into());
            expected.peak_mib = Some(4);
            assert_eq!(serde_json::from_str::<Exit>(&line).unwrap(), expected);
            assert_eq!(announced_version(line.as_bytes()), None);
        }
    }

    #[test]
    fn a_later_hello_still_gives_its_version() {
        assert_eq!(text(&Hello { version: VERSION }), r#"{"version":2}"#);
        assert_eq!(announced_version(br#"{"version":9,"more":[]}"#), Some(9));
    }
}

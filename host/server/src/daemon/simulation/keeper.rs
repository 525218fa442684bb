//! Stands in for the keeper: it has the real one's protocol and memory, and runs nothing.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::net::UnixStream;

use slotwise_controller::{Attempt, Exit};
use slotwise_core::{Outcome, Time};
use slotwise_engines::local::keeper::{KeeperCommand, Link, News};

use super::clock::VirtualClock;
use crate::message::Message;

/// Its times are seconds that have really passed, as the real keeper's are.
#[derive(Clone, Copy)]
pub(super) struct Run {
    began: Time,
    /// When it ends if nothing ends it before, and how.
    due: Time,
    fate: Outcome,
}

#[derive(Default)]
pub(super) struct StandIn {
    clock: VirtualClock,
    socket: Option<UnixStream>,
    pub(super) runs: BTreeMap<Attempt, Run>,
    /// Until they are forgotten.
    pub(super) exits: BTreeMap<Attempt, Exit>,
    untold: Vec<Message>,
}

/// What the checker is told of the commands.
#[derive(Default)]
pub(super) struct Heard {
    pub(super) launched: Vec<Attempt>,
    pub(super) forgotten: Vec<Exit>,
}

impl StandIn {
    pub(super) fn new(clock: VirtualClock) -> Self {
        Self { clock, ..Self::default() }
    }

    /// Commands that it has not read are lost.
    pub(super) fn disconnect(&mut self) {
        self.socket = None;
        self.untold.clear();
    }

    pub(super) fn is_connected(&self) -> bool {
        self.socket.is_some()
    }

    pub(super) fn connect(&mut self) {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        self.socket = Some(ours);
        let exits = self.exits.values().cloned().map(News::Exited);
        self.untold =
            [News::Connected(Link(theirs))].into_iter().chain(exits).map(Message::Keeper).collect();
    }

    pub(super) fn take_news(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.untold)
    }

    pub(super) fn end(&mut self, attempt: Attempt, outcome: Outcome) {
        let Some(Run { began, fate, .. }) = self.runs.remove(&attempt) else { return };
        let is_own = matches!(outcome, Outcome::Succeeded | Outcome::Failed);
        let outcome = if is_own && fate != Outcome::TimedOut { fate } else { outcome };
        let code = match outcome {
            Outcome::Succeeded => Some(0),
            Outcome::Failed => Some(3),
            Outcome::Lost => None,
            _ => Some(143),
        };
        let mut exit = slotwise_engines::exit_now(attempt, outcome, code, None);
        exit.at = self.clock.now();
        exit.seconds = Some((self.clock.passed() - began) as u32);
        self.untold
            .extend(self.socket.as_ref().map(|_| Message::Keeper(News::Exited(exit.clone()))));
        self.exits.insert(attempt, exit);
    }

    pub(super) fn end_those_due(&mut self) {
        for (attempt, run) in self.runs.clone() {
            if run.due <= self.clock.passed() {
                self.end(attempt, run.fate);
            }
        }
    }

    pub(super) fn obey(&mut self) -> Heard {
        let now = self.clock.passed();
        let (mut bytes, mut heard) = (Vec::new(), Heard::default());
        let _no_more_for_now = self.socket.as_mut().map(|socket| socket.read_to_end(&mut bytes));
        for order in serde_json::Deserializer::from_slice(&bytes).into_iter() {
            match order.unwrap() {
                KeeperCommand::Launch(launch) => {
                    let attempt = launch.attempt;
                    if !self.runs.contains_key(&attempt) && !self.exits.contains_key(&attempt) {
                        let due = now + Time::from(launch.walltime);
                        self.runs.insert(attempt, Run { began: now, due, fate: Outcome::TimedOut });
                        heard.launched.push(attempt);
                    }
                }
                KeeperCommand::Stop(attempt) => self.hasten(attempt, now + 5, Outcome::Cancelled),
                KeeperCommand::Evict(attempt, until) => {
                    self.hasten(attempt, now + until - self.clock.now(), Outcome::Preempted)
                }
                KeeperCommand::Forget(attempt) => {
                    heard.forgotten.extend(self.exits.remove(&attempt))
                }
                KeeperCommand::CaughtUp => {}
            }
        }
        heard
    }

    fn hasten(&mut self, attempt: Attempt, due: Time, fate: Outcome) {
        if let Some(run) = self.runs.get_mut(&attempt).filter(|run| run.fate != Outcome::Cancelled)
        {
            run.due = run.due.min(due);
            run.fate = fate;
        }
    }
}

//! Stands in for the keeper: it has the real one's protocol and memory, and runs nothing.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::net::UnixStream;

use slotwise_core::{Outcome, Time};
use slotwise_engines::local::keeper::{Link, News, Order};
use slotwise_engines::{Attempt, Exit};

use crate::daemon::Message;

/// When a run ends if nothing ends it before, and how.
pub(super) type Fate = (Time, Outcome);

#[derive(Default)]
pub(super) struct StandIn {
    socket: Option<UnixStream>,
    pub(super) runs: BTreeMap<Attempt, Fate>,
    /// Until they are forgotten.
    pub(super) exits: BTreeMap<Attempt, Exit>,
    untold: Vec<Message>,
}

/// What the checker is told of the orders.
#[derive(Default)]
pub(super) struct Heard {
    pub(super) launched: Vec<Attempt>,
    pub(super) forgotten: Vec<Exit>,
}

impl StandIn {
    /// Orders that it has not read are lost.
    pub(super) fn disconnect(&mut self) {
        (self.socket, self.untold) = (None, Vec::new());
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

    pub(super) fn end(&mut self, attempt: Attempt, outcome: Outcome, at: Time) {
        let Some((_, fate)) = self.runs.remove(&attempt) else { return };
        let is_own = matches!(outcome, Outcome::Succeeded | Outcome::Failed);
        let outcome = if is_own && fate != Outcome::TimedOut { fate } else { outcome };
        let code = match outcome {
            Outcome::Succeeded => Some(0),
            Outcome::Failed => Some(3),
            Outcome::Lost => None,
            _ => Some(143),
        };
        let mut exit = Exit::new(attempt, outcome, code, None);
        exit.at = at;
        self.untold
            .extend(self.socket.as_ref().map(|_| Message::Keeper(News::Exited(exit.clone()))));
        self.exits.insert(attempt, exit);
    }

    pub(super) fn end_those_due(&mut self, now: Time) {
        for (attempt, (_, outcome)) in
            self.runs.clone().into_iter().filter(|(_, fate)| fate.0 <= now)
        {
            self.end(attempt, outcome, now);
        }
    }

    pub(super) fn obey(&mut self, now: Time) -> Heard {
        let (mut bytes, mut heard) = (Vec::new(), Heard::default());
        let _no_more_for_now = self.socket.as_mut().map(|socket| socket.read_to_end(&mut bytes));
        for order in serde_json::Deserializer::from_slice(&bytes).into_iter() {
            match order.unwrap() {
                Order::Launch(launch) => {
                    let attempt = launch.attempt;
                    if !self.runs.contains_key(&attempt) && !self.exits.contains_key(&attempt) {
                        self.runs.insert(
                            attempt,
                            (now + Time::from(launch.walltime), Outcome::TimedOut),
                        );
                        heard.launched.push(attempt);
                    }
                }
                Order::Stop(attempt) => self.hasten(attempt, (now + 5, Outcome::Cancelled)),
                Order::Evict(attempt, until) => self.hasten(attempt, (until, Outcome::Preempted)),
                Order::Forget(attempt) => heard.forgotten.extend(self.exits.remove(&attempt)),
                Order::CaughtUp => {}
            }
        }
        heard
    }

    fn hasten(&mut self, attempt: Attempt, (at, outcome): Fate) {
        if let Some(fate) = self.runs.get_mut(&attempt).filter(|fate| fate.1 != Outcome::Cancelled)
        {
            *fate = (fate.0.min(at), outcome);
        }
    }
}

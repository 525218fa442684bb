//! The calls that are under way, and when a pod may get its next one.

use std::collections::HashMap;
use std::sync::Arc;

use kube::Client;
use slotwise_core::Time;
use tokio::sync::{Semaphore, watch};
use tokio::task::{JoinError, JoinSet};

use super::api::{Call, Failure};
use super::election::{Standing, Term};
use super::error::Error;
use super::pod::Address;

/// How many calls may be under way. Explanations have a lane of their own, and hold up nothing.
const DECISIONS_AT_ONCE: usize = 32;
const EXPLANATIONS_AT_ONCE: usize = 2;

pub(super) struct Answer {
    pub(super) key: String,
    pub(super) call: Call,
    pub(super) result: Result<(), Failure>,
}

pub(super) struct Calls {
    client: Client,
    standing: watch::Receiver<Standing>,
    term: Term,
    under_way: JoinSet<Answer>,
    lanes: [Arc<Semaphore>; 2],
    /// When a pod may get its next explanation or decision; never while one is under way.
    busy: HashMap<(String, bool), Time>,
}

fn is_decision(call: &Call) -> bool {
    !matches!(call, Call::Explain(_))
}

fn check(standing: &watch::Receiver<Standing>, term: Term) -> Result<(), Error> {
    if standing.borrow().term() == Some(term) { Ok(()) } else { Err(Error::Lapsed) }
}

impl Calls {
    /// None is made unless this replica leads in this term.
    pub(super) fn new(client: Client, standing: watch::Receiver<Standing>, term: Term) -> Self {
        let lanes =
            [EXPLANATIONS_AT_ONCE, DECISIONS_AT_ONCE].map(|it| Arc::new(Semaphore::new(it)));
        Self { client, standing, term, under_way: JoinSet::new(), lanes, busy: HashMap::new() }
    }

    pub(super) fn check_term(&self) -> Result<(), Error> {
        check(&self.standing, self.term)
    }

    /// Why there is no election, if there is none.
    pub(super) fn why_alone(&self) -> Option<String> {
        match &*self.standing.borrow() {
            Standing::Alone(cause) => Some(cause.clone()),
            _ => None,
        }
    }

    /// Returns whether the pod was free for it.
    pub(super) fn make(&mut self, pod: &Address, call: Call) -> bool {
        let (key, is_decision) = (pod.key(), is_decision(&call));
        let slot = (key.clone(), is_decision);
        if self.busy.contains_key(&slot) {
            return false;
        }
        self.busy.insert(slot, Time::MAX);
        let (client, pod, lane) =
            (self.client.clone(), pod.clone(), Arc::clone(&self.lanes[usize::from(is_decision)]));
        let (standing, term) = (self.standing.clone(), self.term);
        self.under_way.spawn(async move {
            let _turn = lane.acquire().await;
            let result = match check(&standing, term) {
                Ok(()) => call.make(&client, &pod).await,
                Err(cause) => Err(Failure::Unanswered(cause)),
            };
            Answer { key, call, result }
        });
        true
    }

    pub(super) async fn next_answer(&mut self) -> Option<Result<Answer, JoinError>> {
        self.under_way.join_next().await
    }

    /// The pod with this key gets no call of this one's lane before `until`.
    pub(super) fn rest(&mut self, key: String, call: &Call, until: Time) {
        self.busy.insert((key, is_decision(call)), until);
    }

    pub(super) fn end_rests(&mut self, now: Time) {
        self.busy.retain(|_, until| *until > now);
    }
}

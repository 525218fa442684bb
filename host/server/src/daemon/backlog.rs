//! The submissions and retries that wait for the `admit` policy.
//!
//! Each user gets a slice of every turn, so that nobody's many or slow calls hold up anybody else.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use slotwise_controller::Reviews;

use crate::message::Intake;
use crate::reply::Reply;
use crate::store::Ids;
use crate::wire::{Acted, Submitted};

const SLICE: Duration = Duration::from_millis(50);
/// Whoever makes the policy hang waits this many times as long as that took.
const REST_FACTOR: u32 = 4;

pub(super) enum Work {
    Submit(Box<Intake>, Reply<Submitted>),
    Retry(Ids, Reply<Acted>),
}

pub(super) struct Errand {
    uid: u32,
    pub(super) work: Work,
    pub(super) reviews: Reviews,
}

impl Errand {
    pub(super) fn submit(intake: Box<Intake>, reply: Reply<Submitted>) -> Self {
        Self {
            uid: intake.owner.uid,
            work: Work::Submit(intake, reply),
            reviews: Reviews::default(),
        }
    }

    pub(super) fn retry(uid: u32, ids: Ids, reply: Reply<Acted>) -> Self {
        Self { uid, work: Work::Retry(ids, reply), reviews: Reviews::default() }
    }

    fn is_awaited(&self) -> bool {
        match &self.work {
            Work::Submit(_, reply) => !reply.is_closed(),
            Work::Retry(_, reply) => !reply.is_closed(),
        }
    }
}

/// What came of a slice of work on an errand.
pub(super) enum Progress {
    Answered,
    /// It was answered with a failure of the policy.
    Failed,
    Unfinished(Errand),
}

/// Its times are those of [`Clock::elapsed`](crate::clock::Clock::elapsed).
#[derive(Default)]
pub(super) struct Backlog {
    errands: VecDeque<Errand>,
    resting: BTreeMap<u32, Duration>,
}

impl Backlog {
    pub(super) fn push(&mut self, errand: Errand) {
        self.errands.push_back(errand);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.errands.is_empty()
    }

    /// How long until an errand may go on, if there is any.
    pub(super) fn rest(&self, now: Duration) -> Option<Duration> {
        let rest = |it: &Errand| {
            self.resting.get(&it.uid).map_or(Duration::ZERO, |until| until.saturating_sub(now))
        };
        self.errands.iter().map(rest).min()
    }

    /// What other policies said no longer counts.
    pub(super) fn start_afresh(&mut self) {
        self.resting.clear();
        for errand in &mut self.errands {
            errand.reviews = Reviews::default();
        }
    }

    /// Goes through the errands in order. `advance` is told when its slice ends.
    pub(super) fn work(
        &mut self,
        now: impl Fn() -> Duration,
        mut advance: impl FnMut(Errand, Duration) -> Progress,
    ) {
        self.resting.retain(|_, until| *until > now());
        let mut stopped = BTreeSet::from_iter(self.resting.keys().copied());
        let mut spent = BTreeMap::<u32, Duration>::new();
        for errand in std::mem::take(&mut self.errands) {
            let (uid, began) = (errand.uid, now());
            let spent = spent.entry(uid).or_default();
            let progress = match stopped.contains(&uid) || *spent >= SLICE {
                true => Progress::Unfinished(errand),
                false => advance(errand, began + (SLICE - *spent)),
            };
            let time = now() - began;
            *spent += time;
            match progress {
                Progress::Failed if time > SLICE => {
                    self.resting.insert(uid, now() + time * REST_FACTOR);
                }
                Progress::Answered | Progress::Failed => {}
                Progress::Unfinished(errand) => {
                    stopped.insert(uid);
                    self.errands.extend(Some(errand).filter(Errand::is_awaited));
                }
            }
        }
    }
}

//! As much of the SDK as `fifo` and `conservative` use, calling the core directly.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use slotwise_core::{self as core, Answer, Board, Cause, Failure, Notes, State};
pub(crate) use slotwise_core::{JobId, JobSummary as Job, Time};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) trait Order {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>>;
}

pub(crate) trait Place {
    fn plan(&mut self, jobs: &[Job]) -> Result;
}

macro_rules! plugin {
    ($policy:ident: order; $shortcut:ident) => {
        $crate::plugin!($policy as Order);
    };
    ($policy:ident: place; $shortcut:ident) => {
        $crate::plugin!($policy as Place);
    };
    ($policy:ident as $hook:ident) => {
        pub(super) fn natively() -> Box<dyn slotwise_core::$hook> {
            Box::new(super::sdk::Native($policy::default(), stringify!($policy).into()))
        }
    };
}
pub(crate) use plugin;

thread_local! {
    static NOW: Cell<Time> = const { Cell::new(0) };
    static BOARD: RefCell<Option<Box<Board>>> = const { RefCell::new(None) };
}

/// It promises no shortcuts, so a policy is given all its jobs.
pub(crate) fn bookable_jobs(given: &[Job]) -> impl Iterator<Item = Job> {
    given.iter().copied()
}

pub(crate) mod cluster {
    pub(crate) fn now() -> super::Time {
        super::NOW.get()
    }
}

pub(crate) mod board {
    use slotwise_core::{Board, Failure, JobId, Offer, Time};

    fn with<T>(ask: impl FnOnce(&mut Board) -> Result<T, Failure>) -> T {
        let answer = super::BOARD.with_borrow_mut(|board| ask(board.as_mut().expect("it is lent")));
        answer.expect("a bundled policy is not refused")
    }

    pub(crate) fn is_forecast() -> bool {
        with(|board| Ok(board.is_forecast()))
    }

    pub(crate) fn next_startable_job(
        after: Option<JobId>,
        beside: Option<(JobId, Time)>,
    ) -> Option<super::Job> {
        with(|board| board.next_startable_job(after, beside))
    }

    pub(crate) fn next_job_before(after: Option<JobId>, time: Time) -> Option<(super::Job, Time)> {
        with(|board| board.next_job_before(after, time))
    }

    pub(crate) fn book(job: JobId, offer: Offer) {
        with(|board| board.book(job, offer));
    }

    pub(crate) fn unbook(job: JobId) {
        with(|board| board.unbook(job));
    }

    pub(crate) fn earliest(job: JobId, from: Time, latest: Option<Time>) -> Option<Offer> {
        with(|board| board.earliest(job, from, latest))
    }

    pub(crate) fn book_earliest(job: JobId, from: Time, latest: Option<Time>) -> Option<Offer> {
        with(|board| board.book_earliest(job, from, latest))
    }
}

/// A policy and its name.
pub(super) struct Native<P>(pub(super) P, pub(super) Arc<str>);

impl<P: Send> core::Policy for Native<P> {
    fn name(&self) -> &Arc<str> {
        &self.1
    }

    fn discard(&mut self) {}
}

impl<P: Order + Send> core::Order for Native<P> {
    fn score(&mut self, _: &Arc<State>, jobs: &[Job]) -> Answer<Vec<f64>> {
        answer(self.0.score(jobs))
    }
}

impl<P: Place + Send> core::Place for Native<P> {
    fn plan(
        &mut self,
        state: &Arc<State>,
        jobs: &[Job],
        board: Box<Board>,
    ) -> (Box<Board>, Answer<()>) {
        NOW.set(state.now());
        BOARD.set(Some(board));
        let result = self.0.plan(jobs);
        (BOARD.take().expect("it was lent above"), answer(result))
    }
}

fn answer<T>(result: Result<T>) -> Answer<T> {
    let failure = |error: Box<_>| Failure::new(Cause::Error, format!("{error}"));
    Ok((result.map_err(failure)?, Notes::default()))
}

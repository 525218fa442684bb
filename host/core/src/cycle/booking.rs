//! One call of a `place` policy. If it fails, it leaves no booking behind.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crate::policy::instance::Partial;
use crate::policy::withheld::Withheld;
use crate::{
    Board, Cause, Failure, JobSummary, Notes, OnFailure, Place, PolicySet, Purpose, State, Symbol,
    Watchdog,
};

const HANDED_BACK: &str = "a policy always hands the board back";

/// The board, which a policy owns for the length of its call.
pub(super) struct Lent(Option<Box<Board>>);

impl Lent {
    pub(super) fn new(board: Box<Board>) -> Self {
        Self(Some(board))
    }

    pub(super) fn into_inner(self) -> Box<Board> {
        self.0.expect(HANDED_BACK)
    }

    fn book(
        &mut self,
        state: &Arc<State>,
        policy: &mut dyn Place,
        jobs: &[JobSummary],
    ) -> Result<Notes, Failure> {
        self.offer_jobs(jobs);
        let (board, answer) = policy.plan(state, jobs, self.0.take().expect(HANDED_BACK));
        self.0 = Some(board);
        answer.map(|((), notes)| notes).inspect_err(|_| self.roll_back())
    }

    /// `select` has no part in a probe of `place`.
    fn probe(
        &mut self,
        state: &Arc<State>,
        policy: &mut dyn Place,
        jobs: &[JobSummary],
    ) -> Result<Notes, Failure> {
        let selection = self.take_selection();
        let answer = self.book(state, policy, jobs);
        self.roll_back();
        self.set_selection(selection);
        answer
    }
}

impl Deref for Lent {
    type Target = Board;

    fn deref(&self) -> &Board {
        self.0.as_deref().expect(HANDED_BACK)
    }
}

impl DerefMut for Lent {
    fn deref_mut(&mut self) -> &mut Board {
        self.0.as_deref_mut().expect(HANDED_BACK)
    }
}

pub(super) fn by_fallback(
    state: &Arc<State>,
    set: &mut PolicySet,
    queues: &[Symbol],
    jobs: &[JobSummary],
    board: &mut Lent,
) -> Result<Notes, Failure> {
    set.place_fallback.ask(state, queues, |policy| board.book(state, policy, jobs))
}

/// The jobs that break the policy get what it leaves, from the fallback.
pub(super) fn by_policy(
    state: &Arc<State>,
    set: &mut PolicySet,
    queues: &[Symbol],
    all: &[JobSummary],
    board: &mut Lent,
) -> Result<(Notes, Withheld), Failure> {
    let PolicySet { place, watchdog, .. } = set;
    let mut partial = place.decide(state, queues, all, |policy, jobs, purpose| {
        if purpose != Purpose::Decision {
            return board.probe(state, policy, jobs);
        }
        // Only a whole plan shows what the policy means to keep free, and whether it means anything.
        if jobs.len() < all.len() || watchdog.is_due(state) {
            board.need_forecast();
        }
        let notes = board.book(state, policy, jobs)?;
        watch(state, watchdog, &notes, board).map(|()| notes)
    })?;
    let mut notes = partial.answer.unwrap_or_default();
    if !partial.withheld.is_empty() && set.on_failure == OnFailure::Fallback {
        let (jobs, settled) = (partial.withheld.among(all), board.settle());
        // The fallback is often the same plugin, so it may have offenders of its own among them.
        let stand_in =
            set.place_fallback.decide(state, &[], &jobs, |policy, jobs, purpose| match purpose {
                Purpose::Decision => board.book(state, policy, jobs),
                _ => board.probe(state, policy, jobs),
            });
        board.unsettle(settled);
        match stand_in {
            Ok(Partial { answer: Some(its), .. }) => notes.append(its),
            Err(failure) if failure.cause == Cause::Interrupted => return Err(failure),
            _ => partial.withheld.is_undecided = true,
        }
    }
    Ok((notes, partial.withheld))
}

fn watch(
    state: &State,
    watchdog: &mut Watchdog,
    notes: &Notes,
    board: &mut Board,
) -> Result<(), Failure> {
    let booked = board.placements().len();
    if booked > board.settled_placements().len() || !notes.remarks.is_empty() {
        watchdog.note_activity();
        return Ok(());
    }
    let is_cluster_idle = booked == 0 && state.booked().len() == 0;
    if watchdog.cares(is_cluster_idle) && board.next_startable(0, None)?.is_some() {
        watchdog.note_silence(state, is_cluster_idle)?;
    }
    Ok(())
}

//! One call of a `place` policy. If it fails, it leaves no booking behind.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crate::board::Offered;
use crate::line::Line;
use crate::policy::instance::Partial;
use crate::policy::withheld::Withheld;
use crate::{
    Board, Cause, Failure, JobSummary, Notes, OnFailure, Place, PolicySet, Purpose, State, Symbol,
    Watchdog,
};

/// A policy that pulls its jobs is given so many, since most calls look at no more.
const FRONT: usize = 2;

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
        self.offer_jobs(Offered::listed(jobs));
        self.call(state, policy, jobs)
    }

    fn call(
        &mut self,
        state: &Arc<State>,
        policy: &mut dyn Place,
        jobs: &[JobSummary],
    ) -> Result<Notes, Failure> {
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

/// The jobs of a call, or else the line that has them.
pub(super) type Given<'a> = (&'a [JobSummary], Option<&'a Arc<Line>>);

fn listed<'a>(state: &State, (jobs, line): Given<'a>) -> Cow<'a, [JobSummary]> {
    line.map_or(jobs.into(), |line| line.front(state, usize::MAX).into())
}

pub(super) fn by_fallback(
    state: &Arc<State>,
    set: &mut PolicySet,
    queues: &[Symbol],
    given: Given<'_>,
    board: &mut Lent,
) -> Result<Notes, Failure> {
    set.place_fallback.ask(state, queues, |policy| board.book(state, policy, &listed(state, given)))
}

/// The jobs that break the policy get what it leaves, from the fallback.
pub(super) fn by_policy(
    state: &Arc<State>,
    set: &mut PolicySet,
    queues: &[Symbol],
    given @ (_, line): Given<'_>,
    board: &mut Lent,
) -> Result<(Notes, Withheld), Failure> {
    let PolicySet { place, watchdog, .. } = set;
    // Only a whole plan shows whether the policy means to start anything.
    if watchdog.is_due(state) {
        board.need_forecast();
    }
    let pulled = line.ok_or(None).and_then(|line| {
        place.decide_unlisted(state, queues, |policy| {
            let front = line.front(state, FRONT);
            board.offer_jobs(Offered::lined(line, &front));
            let notes = board.call(state, policy, &front)?;
            watch(state, watchdog, &notes, board).map(|()| notes)
        })
    });
    let (failure, all) = match pulled {
        Ok(notes) => return Ok((notes, Withheld::default())),
        Err(failure) => (failure, listed(state, given)),
    };
    let all = &*all;
    let mut partial =
        place.decide_after(failure, state, queues, all, |policy, jobs, purpose| {
            if purpose != Purpose::Decision {
                return board.probe(state, policy, jobs);
            }
            // Nor does any other show what it means to keep free from the withheld jobs.
            if jobs.len() < all.len() {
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
    if watchdog.cares(is_cluster_idle) && board.could_start_any()? {
        watchdog.note_silence(state, is_cluster_idle)?;
    }
    Ok(())
}

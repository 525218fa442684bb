use std::num::NonZeroU32;
use std::sync::Arc;

use super::fixture::*;
use crate::board::Call;
use crate::{Board, Event, Job, JobId, Outcome, RetryPause, Scope, TaskGroup};

pub(super) fn array(first: u64, tasks: i64, most: u32) -> Vec<Job> {
    let id = JobId(first);
    let mut group = TaskGroup::new(id, id, String::new(), (0..tasks).collect(), 1);
    group.throttle = NonZeroU32::new(most);
    let ids = group.ids();
    let model = job(first, 1).with(|it| it.group = Some(Arc::new(group)));
    ids.map(|id| Job { id: JobId(id), ..model.clone() }).collect()
}

#[test]
fn a_task_starts_when_another_ends_and_later_jobs_pass_the_rest() {
    for scope in [Scope::Starts, Scope::Forecast] {
        let mut it = Fixture::new(6, [array(1, 4, 2), vec![job(5, 1)]].concat());
        it.cycle_for(0, scope);
        assert_eq!(it.outline(), "1 running 0, 2 running 1, 3 waiting, 4 waiting, 5 running 2");
        it.end(2, Outcome::Succeeded);
        it.cycle_for(10, scope);
        assert_eq!(it.outline(), "1 running 0, 2 succeeded, 3 running 1, 4 waiting, 5 running 2");
        assert_eq!(it.cycle(11).reason_of(4), "waits its turn: its array runs 2 at a time");
    }
}

#[test]
fn a_task_that_is_held_or_pauses_takes_no_turn() {
    let mut it = Fixture::new(4, array(1, 4, 1));
    it.apply(Event::Hold(JobId(1)));
    it.apply(Event::RecallRetryPause(JobId(2), RetryPause { failures: 9, since: 0 }));
    it.cycle_for(0, Scope::Starts);
    it.apply(Event::Release(JobId(1)));
    it.cycle_for(1, Scope::Starts);
    assert_eq!(it.outline(), "1 waiting, 2 waiting, 3 running 0, 4 waiting");
}

#[test]
fn no_policy_can_book_a_task_past_the_throttle() {
    let mut it = Fixture::new(4, array(1, 3, 2));
    it.scheduler.state_mut().open_throttles();
    let queues = smallvec::smallvec![it.state().entries[&JobId(1)].queue];
    let mut board = Board::new(Arc::clone(it.scheduler.state()), false, Box::default());
    board.open(&Call { queues, is_besteffort: false }, None);
    assert!(board.book_earliest(JobId(2), 0, None).unwrap().is_some());
    let refusal = board.book_earliest(JobId(3), 0, None).unwrap_err();
    assert_eq!(refusal.message, "named job 3, which is not one of the jobs it was given");
}

#[test]
fn a_cycle_walks_only_through_the_tasks_that_have_a_turn() {
    let mut it =
        Fixture::new(8, [array(1, 1000, 2), array(1001, 1000, 1), vec![job(2001, 1)]].concat());
    it.scheduler.state_mut().open_throttles();
    let seen = Vec::from_iter(it.state().queued_entries(false).map(|entry| entry.job.id.0));
    assert_eq!(seen, [1, 2, 1001, 2001]);
}

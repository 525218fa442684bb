use super::fixture::*;
use crate::{JobId, Outcome};

/// Job 1 runs on one of two nodes, and the gang 10 holds the other.
fn gathering(is_hard: bool) -> Fixture {
    let mut it = Fixture::new(2, [vec![job(1, 1)], gang(10, 2, is_hard)].concat());
    it.cycle(0);
    assert_eq!(it.state().placeholders(JobId(10)), (1, 1));
    it
}

#[test]
fn tasks_replace_the_placeholders_once_all_are_held() {
    let mut it = gathering(true);
    assert_eq!(it.cycle(1).reason_of(12), "waits for its gang, which holds 1 of 2 placeholders");
    it.end(1, Outcome::Succeeded);
    it.cycle(10);
    assert_eq!(it.state().gang_deadline(JobId(10)), Some(50));
    it.cycle(10);
    assert_eq!(it.outline(), "1 succeeded, 10 succeeded, 11 succeeded, 12 running 1, 13 running 0");
}

#[test]
fn at_its_timeout_a_hard_gang_fails_and_a_soft_one_runs_task_by_task() {
    let (mut hard, mut soft) = (gathering(true), gathering(false));
    hard.cycle(50);
    assert_eq!(hard.outline(), "1 running 0, 10 failed, 11 failed, 12 failed, 13 failed");
    soft.cycle(50);
    assert_eq!(soft.outline(), "1 running 0, 10 succeeded, 11 succeeded, 12 running 1, 13 waiting");
}

#[test]
fn rival_gangs_take_turns_even_if_their_placeholders_alternate() {
    let mut jobs = [gang(10, 2, true), gang(20, 2, true)].concat();
    for job in &mut jobs {
        job.submitted = job.id.0 as i64 % 10;
    }
    let mut it = Fixture::new(2, jobs);
    let placeholders = |it: &Fixture| [10, 20].map(|gang| it.state().placeholders(JobId(gang)));
    it.cycle(5);
    assert_eq!(placeholders(&it), [(2, 0), (0, 2)]);
    it.cycle(5);
    it.end(12, Outcome::Succeeded);
    it.end(13, Outcome::Succeeded);
    it.cycle(6);
    assert_eq!(placeholders(&it), [(0, 0), (2, 0)]);
}

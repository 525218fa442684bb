use super::fixture::*;
use crate::{Dependency, Event, JobId, OnRetry, Outcome};

#[test]
fn a_job_is_planned_behind_its_upstream_and_starts_when_that_succeeds() {
    let mut it = Fixture::new(2, [job(1, 1), job(2, 1).behind(1)]);
    assert_eq!(it.cycle(0).start_of(2), Some(100));
    assert_eq!(it.state().unmet_dependencies(JobId(2)), 1);
    it.end(1, Outcome::Succeeded);
    it.apply(Event::Forget(JobId(1)));
    it.cycle(10);
    assert_eq!(it.outline(), "2 running 0");
}

#[test]
fn a_failure_cancels_the_whole_chain_in_one_cycle() {
    let mut it = Fixture::new(2, [job(1, 1), job(2, 1).behind(1), job(3, 1).behind(2)]);
    it.cycle(0);
    it.end(1, Outcome::Failed);
    let cycle = it.cycle(1);
    assert_eq!(it.outline(), "1 failed, 2 cancelled, 3 cancelled");
    assert_eq!(cycle.reason_of(3), "depends on job 2 (after-success), which was cancelled");
}

#[test]
fn an_upstream_job_may_come_later() {
    let mut it = Fixture::new(2, [job(2, 1).behind(1)]);
    assert_eq!(it.cycle(0).reason_of(2), "depends on job 1, which does not exist");
    it.submit([job(1, 1)]);
    assert_eq!(it.cycle(5).start_of(2), Some(105));
}

#[test]
fn one_success_is_enough_for_a_dependency_on_any() {
    let any = Dependency { through: JobId(2), is_any: true, ..after(1) };
    let mut it = Fixture::new(2, [job(1, 1), job(2, 1), job(3, 1).depending(any)]);
    it.cycle(0);
    it.end(1, Outcome::Failed);
    assert_eq!(it.cycle(1).reason_of(3), "depends on any one of jobs 1 to 2 (after-success)");
    it.end(2, Outcome::Succeeded);
    it.cycle(2);
    assert_eq!(it.outline(), "1 failed, 2 succeeded, 3 running 0");
}

#[test]
fn tasks_share_their_links_until_the_last_is_forgotten() {
    let all = Dependency { through: JobId(3), ..after(1) };
    let tasks = fitted_tasks(4, 2).into_iter().map(|task| task.depending(all.clone()));
    let mut it = Fixture::new(1, Vec::from_iter(tasks));
    for task in [JobId(4), JobId(5)] {
        assert_eq!(it.state().dependency_count(), 3);
        it.apply(Event::Cancel(task));
        it.apply(Event::Forget(task));
    }
    assert_eq!(it.state().dependency_count(), 0);
}

#[test]
fn a_retry_reruns_only_the_dependents_that_ask_for_it() {
    let rerun = Dependency { on_retry: OnRetry::Rerun, ..after(1) };
    let mut it = Fixture::new(1, [job(1, 1), job(2, 1).depending(rerun), job(3, 1).behind(1)]);
    for id in 1..=3 {
        it.cycle(0);
        it.end(id, Outcome::Succeeded);
    }
    it.apply(Event::Retry(JobId(1)));
    assert_eq!(it.outline(), "1 waiting, 2 waiting, 3 succeeded");
}

use super::fixture::*;
use crate::{Effect, Ending, Event, Hindrance, JobId, NODE, Outcome, Refusal, Report, Shape};

const FIRST: JobId = JobId(1);

#[test]
fn jobs_start_in_order_and_a_small_one_fills_the_gap() {
    let mut it = Fixture::new(3, [job(1, 2), job(2, 3), job(3, 1)]);
    assert_eq!(it.cycle(0).start_of(2), Some(100));
    assert_eq!(it.outline(), "1 running 0-1, 2 waiting, 3 running 2");
    assert_eq!(it.effects.last(), Some(&Effect::WakeAt(100)));
    it.end(1, Outcome::Succeeded);
    it.end(3, Outcome::Failed);
    assert_eq!(it.state().live_jobs_of(""), 1);
    it.cycle(40);
    assert_eq!(it.effects, [Effect::Start(JobId(2), booking(40, units(0, 3)))]);
}

#[test]
fn a_held_job_is_not_planned_until_it_is_released() {
    let mut it = Fixture::new(1, [job(1, 1)]);
    it.apply(Event::Hold(FIRST));
    assert_eq!(it.cycle(0).reason_of(1), "is held until it is released");
    it.apply(Event::Release(FIRST));
    it.cycle(1);
    assert_eq!(it.refusal(Event::Hold(FIRST)), "job 1 is running; only a waiting job can be held");
}

#[test]
fn a_paused_queue_starts_nothing_until_it_is_resumed() {
    let mut it = Fixture::new(1, [job(1, 1)]);
    it.apply(Event::PauseQueue("default".into(), "repairs".into()));
    assert_eq!(Vec::from_iter(it.state().paused_queues()), [("default", "repairs")]);
    assert_eq!(it.cycle(0).reason_of(1), "is in a paused queue: repairs");
    it.apply(Event::ResumeQueue("default".into()));
    it.cycle(1);
    assert_eq!(it.outline(), "1 running 0");
}

#[test]
fn a_cancelled_job_holds_its_units_until_it_is_reported_ended() {
    let mut it = Fixture::new(1, [job(1, 1), job(2, 1)]);
    it.cycle(0);
    it.apply(Event::Cancel(JobId(2)));
    it.apply(Event::Cancel(FIRST));
    assert_eq!(it.effects, [Effect::Stop(FIRST)]);
    assert_eq!(it.outline(), "1 running 0, 2 cancelled");
    it.end(1, Outcome::Cancelled);
    assert_eq!(it.outline(), "1 cancelled, 2 cancelled");
}

#[test]
fn a_failed_job_runs_again_as_often_as_it_has_retries() {
    let mut it = Fixture::new(1, [job(1, 1).with(|it| it.retries = 2)]);
    for (attempt, state) in [(1, "1 waiting"), (2, "1 waiting"), (3, "1 failed")] {
        it.cycle(attempt.into());
        it.end(1, Outcome::Failed);
        assert_eq!((it.job(1).attempts, &*it.outline()), (attempt, state));
    }
}

#[test]
fn the_pause_between_attempts_that_fail_at_once_doubles_up_to_a_bound() {
    let mut it = Fixture::new(1, [job(1, 1).with(|it| it.retries = 100)]);
    let mut now = 0;
    for pause in [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600] {
        it.cycle(now);
        assert_eq!(it.job(1).state.name(), "running");
        it.apply(Event::End(FIRST, Outcome::Failed.into(), now));
        if pause > 0 {
            it.cycle(now + pause - 1);
            assert_eq!(it.outline(), "1 waiting");
            assert_eq!(it.state().next_retry_pause_end(), Some(now + pause));
        }
        now += pause;
    }
    it.cycle(now);
    it.apply(Event::End(FIRST, Outcome::Failed.into(), now + 10));
    assert_eq!(it.state().retry_pause(FIRST), None, "a longer run starts the count afresh");
}

#[test]
fn starts_that_are_taken_back_pause_too_unless_the_clock_is_set_back() {
    let mut it = Fixture::new(1, [job(1, 1)]);
    for _ in 0..2 {
        it.cycle(500);
        it.apply(Event::Unstart(FIRST));
    }
    it.cycle(500);
    assert_eq!(it.outline(), "1 waiting");
    it.cycle(100);
    assert_eq!(it.job(1).state.name(), "running");
}

#[test]
fn a_job_that_its_engine_holds_back_leaves_its_units_to_others_and_counts_no_failure() {
    let mut it = Fixture::new(1, [job(1, 1), job(2, 1)]);
    it.cycle(0);
    let hindrance = Hindrance { why: "is held back".into(), is_lasting: false };
    it.apply(Event::SetHindrances([(FIRST, hindrance)].into()));
    it.apply(Event::Unstart(FIRST));
    assert_eq!(it.state().retry_pause(FIRST), None);
    it.cycle(1);
    assert_eq!(it.outline(), "1 waiting, 2 running 0");
    it.end(2, Outcome::Succeeded);
    it.apply(Event::SetHindrances([].into()));
    it.cycle(2);
    assert_eq!(it.job(1).state.name(), "running");
}

#[test]
fn a_start_that_is_taken_back_is_no_attempt() {
    let mut it = Fixture::new(1, [job(1, 1)]);
    it.cycle(0);
    it.apply(Event::Unstart(FIRST));
    assert_eq!((it.job(1).attempts, &*it.outline()), (0, "1 waiting"));
}

#[test]
fn a_failed_job_can_be_retried_waived_and_forgotten() {
    let mut it = Fixture::new(1, [job(1, 1)]);
    it.cycle(0);
    it.end(1, Outcome::Failed);
    it.apply(Event::Retry(FIRST));
    assert_eq!(
        it.refusal(Event::Forget(FIRST)),
        "job 1 is waiting; only a job that has ended can be forgotten"
    );
    it.cycle(1);
    let failed = Ending { outcome: Outcome::Failed, exit_code: Some(7) };
    it.apply(Event::End(FIRST, failed, 2));
    it.apply(Event::Waive(FIRST));
    let ending = Ending { outcome: Outcome::Waived, ..failed };
    assert_eq!(it.effects, [Effect::Ended { job: FIRST, ending, reason: None }]);
    it.apply(Event::Forget(FIRST));
    assert_eq!(it.try_apply(Event::Retry(FIRST)), Err(Refusal::UnknownJob(FIRST)));
}

#[test]
fn a_task_that_runs_out_of_memory_gets_more_and_the_sizing_goes_with_the_last_task() {
    let node = Shape::new(NODE, 1, vec![Shape::new("memory", 8, vec![])]);
    let mut it = Fixture::on(cluster_of(vec![node]));
    it.submit(fitted_tasks(1, 2));
    it.cycle(0);
    it.apply(Event::End(FIRST, Ending { outcome: Outcome::Failed, exit_code: Some(137) }, 1));
    it.cycle(1);
    assert_eq!(it.outline(), "1 running 0 2-3, 2 running 1");
    for task in [1, 2] {
        assert_eq!(it.state().sizing(FIRST).unwrap().request.to_string(), "memory=3");
        it.end(task, Outcome::Succeeded);
        it.apply(Event::Forget(JobId(task)));
    }
    assert_eq!(it.state().sizing(FIRST), None);
}

#[test]
fn setting_the_clock_keeps_what_a_process_has_reported() {
    let mut it = Fixture::new(1, elastic(1, 2));
    it.cycle(0);
    assert_eq!(it.outline(), "1 running 0, 2 waiting");
    it.apply(Event::Report(FIRST, Report { investment: Some(4.0), ..Report::default() }, 5));
    it.apply(Event::Redate(FIRST, 1000));
    assert_eq!(it.job(1).state.booking(), Some(&booking(1000, units(0, 1))));
    let effort = it.state().effort(FIRST).unwrap();
    assert_eq!((effort.init_time, effort.investment), (5, 4.0));
}

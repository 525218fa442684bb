use super::fixture::*;
use crate::{Booking, Effect, Event, JobId, Outcome};

#[test]
fn other_jobs_keep_off_a_reservation_and_it_starts_at_its_date() {
    let mut it = Fixture::new(2, [job(1, 2).dated(50)]);
    it.cycle(0);
    let reserved = Effect::Reserved(JobId(1), booking(50, units(0, 2)));
    assert_eq!(it.effects, [reserved, Effect::WakeAt(50)]);
    it.submit([job(2, 1)]);
    assert_eq!(it.cycle(1).start_of(2), Some(150));
    it.cycle(50);
    assert_eq!(it.outline(), "1 running 0-1, 2 waiting");
}

#[test]
fn a_reservation_is_turned_down_if_its_units_are_taken_or_its_time_has_passed() {
    let mut it = Fixture::new(1, [job(1, 1), job(2, 1).dated(250), job(3, 1).dated(0)]);
    let cycle = it.cycle(200);
    assert_eq!(it.outline(), "1 running 0, 2 cancelled, 3 cancelled");
    assert!(cycle.reason_of(2).starts_with("has no reservation: too few units are free then"));
    assert_eq!(cycle.reason_of(3), "has no reservation: its time has passed");
}

#[test]
fn a_reservation_waits_for_a_job_that_overruns_and_keeps_its_end() {
    let mut it = Fixture::new(1, [job(1, 1), job(2, 1).dated(100)]);
    it.cycle(0);
    it.cycle(100);
    assert_eq!(it.outline(), "1 running 0, 2 reserved 0");
    it.end(1, Outcome::TimedOut);
    it.cycle(130);
    let late = Booking { walltime: 70, ..booking(130, units(0, 1)) };
    assert_eq!(it.effects, [Effect::Start(JobId(2), late)]);
}

#[test]
fn a_reservation_that_loses_its_node_gets_another() {
    let mut it = Fixture::new(2, [job(1, 1), job(2, 1).dated(50)]);
    it.cycle(0);
    assert_eq!(it.outline(), "1 running 0, 2 reserved 1");
    it.end(1, Outcome::Succeeded);
    it.apply(Event::Reshape(cluster(1), 0));
    it.cycle(1);
    assert_eq!(it.outline(), "1 succeeded, 2 reserved 0");
}

use super::fixture::*;
use crate::{Effect, Event, EvictedBy, Eviction, Job, JobId, Outcome, types};

fn besteffort(id: u64) -> Job {
    job(id, 1).with_type(types::BESTEFFORT, "")
}

/// Jobs 1 and 2 fill the cluster, and job 2 is told at 10 to leave by 30 for job 3.
fn evicting() -> Fixture {
    let mut it = Fixture::new(2, [besteffort(1), besteffort(2).with_type(types::IDEMPOTENT, "")]);
    it.policies.sets[0].eviction.grace = 20;
    it.cycle(0);
    it.submit([job(3, 1)]);
    it.cycle(10);
    it
}

#[test]
fn the_policys_first_victim_goes_and_the_needy_job_waits_with_a_claim() {
    let mut it = evicting();
    let by = EvictedBy::Job(JobId(3));
    assert_eq!(it.effects, [Effect::Evict { job: JobId(2), by, grace: 20 }, Effect::WakeAt(10)]);
    assert_eq!(it.state().eviction(JobId(2)), Some(Eviction { by, until: 30 }));
    assert!(it.state().has_claim(JobId(3)));
    assert_eq!(it.cycle(11).start_of(3), Some(30));
    assert_eq!(it.outline(), "1 running 0, 2 running 1, 3 waiting");
}

#[test]
fn freed_units_go_to_the_claimant_before_a_job_that_is_ahead_of_it() {
    let mut it = evicting();
    it.submit([job(0, 1)]);
    it.end(2, Outcome::Preempted);
    assert_eq!((it.job(2).evictions, it.state().eviction(JobId(2))), (1, None));
    // Job 0 would otherwise evict job 1, and a cycle that evicts starts nothing.
    it.policies.sets[0].eviction.min_run = Some(1000);
    it.cycle(15);
    assert_eq!(it.outline(), "0 waiting, 1 running 0, 2 waiting, 3 running 1");
    assert!(!it.state().has_claim(JobId(3)));
}

#[test]
fn a_hold_gives_up_the_claim_but_the_victim_still_goes() {
    let mut it = evicting();
    it.apply(Event::Hold(JobId(3)));
    assert!(!it.state().has_claim(JobId(3)));
    assert_eq!(it.state().eviction(JobId(2)).unwrap().until, 30);
}

#[test]
fn setting_the_clock_moves_the_end_of_the_grace() {
    let mut it = evicting();
    it.apply(Event::Redate(JobId(2), 500));
    assert_eq!(it.state().eviction(JobId(2)).unwrap().until, 530);
}

#[test]
fn an_inner_job_is_evicted_when_its_container_ends() {
    let container = job(1, 2).with_type(types::CONTAINER, "c");
    let mut it = Fixture::new(2, [container, job(2, 1).with_type(types::INNER, "c")]);
    it.cycle(0);
    assert_eq!(it.outline(), "1 running 0-1, 2 running 0");
    it.end(1, Outcome::Succeeded);
    it.cycle(5);
    assert_eq!(it.effects, [Effect::Evict { job: JobId(2), by: EvictedBy::Container, grace: 0 }]);
}

#[test]
fn a_queue_takes_its_guarantee_back_after_its_delay() {
    let mut it = Fixture::new(3, [job(1, 1), job(2, 1), job(3, 1)]).with_guarantee();
    it.cycle(0);
    it.submit([job(4, 2).with(|it| it.queue = "owner".into())]);
    assert!(it.cycle(29).evictions.is_empty());
    assert_eq!(Vec::from_iter(it.cycle(30).evictions.into_keys()), [JobId(2), JobId(3)]);
    it.end(2, Outcome::Preempted);
    it.end(3, Outcome::Preempted);
    it.cycle(30);
    assert_eq!(it.outline(), "1 running 0, 2 preempted, 3 preempted, 4 running 1-2");
}

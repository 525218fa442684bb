use super::fixture::*;
use crate::{Event, Job, types};

fn restored(nodes: u32, jobs: impl Into<Vec<Job>>) -> Fixture {
    let mut it = Fixture::on(cluster(nodes));
    it.apply(Event::Restore(jobs.into()));
    it
}

#[test]
fn restored_jobs_get_the_plan_that_they_had() {
    let jobs = vec![job(1, 2), job(2, 1).behind(1), job(3, 1).dated(400)];
    let mut first = Fixture::new(3, [jobs, gang(10, 2, true)].concat());
    first.cycle(0);
    let mut second = restored(3, first.jobs());
    assert_eq!(second.jobs(), first.jobs());
    let plan = second.cycle(10);
    assert_eq!(plan.start_of(2), Some(100));
    assert_eq!(plan.placements, first.cycle(10).placements);
}

#[test]
fn a_restored_job_keeps_the_units_that_the_cluster_still_has() {
    let it = restored(2, [job(1, 3).running(0, units(1, 4))]);
    assert_eq!(it.outline(), "1 running 1");
}

#[test]
fn a_unit_that_two_stored_jobs_hold_is_the_later_ones_unless_they_may_share_it() {
    let cases = [
        (["other", "other"], "1 running 0, 2 running 1"),
        ([types::BESTEFFORT, types::BESTEFFORT], "1 running 0, 2 running 1"),
        ([types::CONTAINER, "other"], "1 running 0, 2 running 1"),
        ([types::PLACEHOLDER, types::ALLOW], "1 running 0-1, 2 running 1"),
    ];
    for ([first, second], outline) in cases {
        let earlier = job(1, 2).with_type(first, "x").running(0, units(0, 2));
        let later = job(2, 1).with_type(second, "x").running(9, units(1, 2));
        assert_eq!(restored(2, [earlier, later]).outline(), outline);
    }
}

use super::fixture::*;
use crate::{Alternative, Dependency, Event, Job, JobId, Refusal, TIME_MAX, types};

/// Job 1 runs on unit 0 of two. A refusal must leave it alone there.
fn refusal_of(jobs: impl Into<Vec<Job>>) -> Refusal {
    let mut it = Fixture::new(2, [job(1, 1).running(0, units(0, 1))]);
    let refusal = it.try_apply(Event::Submit(jobs.into())).unwrap_err();
    assert_eq!(it.outline(), "1 running 0");
    refusal
}

#[test]
fn an_id_is_used_once() {
    assert_eq!(refusal_of([job(2, 1), job(1, 1)]), Refusal::SameId(JobId(1)));
    assert_eq!(refusal_of([job(2, 1), job(2, 1)]), Refusal::SameId(JobId(2)));
}

#[test]
fn a_malformed_job_is_told_what_is_wrong() {
    let instant = Alternative { walltime: 0, ..job(2, 1).alternatives[0].clone() };
    let process = || elastic(2, 1).remove(0);
    let cases = [
        (
            Job { alternatives: [].into(), ..job(2, 1) },
            "asks for nothing; give it a request and a walltime",
        ),
        (
            Job { alternatives: [instant].into(), ..job(2, 1) },
            "needs a walltime between one second and a hundred years",
        ),
        (job(2, 1).dated(TIME_MAX + 1), "has a time beyond 1099511627776; times are in seconds"),
        (job(2, 1).running(0, units(2, 3)), "holds unit 2, but the cluster's units are 0 to 1"),
        (
            job(2, 1).dated(9).with_type(types::BESTEFFORT, ""),
            "cannot be both a reservation and `besteffort`; drop the date or the type",
        ),
        (
            process().with_type(types::INNER, "c"),
            "cannot be both elastic and `inner`; drop the type",
        ),
        (process().dated(9), "cannot be both elastic and a reservation; drop the date"),
        (
            Job { alternatives: job(2, 2).alternatives, ..process() },
            "is elastic, so its request is that of one process on one node, such as memory=4",
        ),
        (
            gang(2, 1, true).remove(0).dated(9),
            "is of a gang, so it cannot have a date or a type that shares units",
        ),
        (
            job(2, 1).depending(Dependency { through: JobId(0), ..after(1) }),
            "has a dependency that is not on 1 to 1048576 jobs",
        ),
    ];
    for (job, problem) in cases {
        assert_eq!(refusal_of([job]).to_string(), format!("job 2 {problem}"));
    }
}

#[test]
fn a_unit_is_held_twice_only_if_the_types_allow_it() {
    let second = job(2, 1).running(0, units(0, 1));
    let clash = Refusal::DoubleBooked { first: JobId(1), second: JobId(2), unit: 0 };
    assert_eq!(refusal_of([second]), clash);
    let sharing = |id| job(id, 1).with_type(types::TIMESHARING, "*,*").running(0, units(0, 1));
    assert_eq!(Fixture::new(2, [sharing(1), sharing(2)]).outline(), "1 running 0, 2 running 0");
}

#[test]
fn a_loop_is_refused_even_if_a_later_submission_closes_it() {
    assert_eq!(refusal_of([job(2, 1).behind(2)]), Refusal::Loop(vec![JobId(2)]));
    let mut it = Fixture::new(2, [job(1, 1).behind(2)]);
    let refusal = it.try_apply(Event::Submit(vec![job(2, 1).behind(1)]));
    assert_eq!(refusal, Err(Refusal::Loop(vec![JobId(2), JobId(1)])));
}

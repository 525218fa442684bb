//! Any events in any order leave the state valid. The fixture checks that at every step.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::fixture::*;
use super::quotas::units_for_each_user;
use crate::{
    AFTER_FAILURE, Dependency, Event, EvictedBy, Eviction, Job, JobId, JobState, OnRetry, Outage,
    Outcome, Report, Scope, Window, types,
};

const TYPES: [(&str, &str); 7] = [
    (types::BESTEFFORT, ""),
    (types::IDEMPOTENT, ""),
    (types::CONTAINER, "c"),
    (types::INNER, "c"),
    (types::PLACEHOLDER, "p"),
    (types::ALLOW, "p"),
    (types::TIMESHARING, "*,*"),
];

/// Hands out small numbers from one large one.
pub(super) struct Dice(pub(super) u64);

impl Dice {
    pub(super) fn below(&mut self, limit: u64) -> u64 {
        let number = self.0 % limit;
        self.0 /= limit;
        number
    }

    pub(super) fn one_of<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize].clone()
    }
}

fn new_jobs(it: &Fixture, id: u64, other: JobId, dice: &mut Dice) -> Vec<Job> {
    let mut plain =
        job(id, dice.one_of(&[1, 1, 2, 3])).with(|it| it.retries = dice.one_of(&[0, 1]));
    let dependency = Dependency {
        through: JobId(other.0 + dice.below(2)),
        is_any: dice.below(3) == 0,
        kind: dice.one_of(&[after(0).kind, AFTER_FAILURE.into()]),
        on_retry: dice.one_of(&[OnRetry::Wait, OnRetry::Rerun, OnRetry::Stay]),
        on: other,
    };
    match dice.below(10) {
        0 => gang(id, 2, dice.below(2) == 0),
        1 => elastic(id, 3),
        2 => fitted_tasks(id, 2).into_iter().map(|it| it.depending(dependency.clone())).collect(),
        3 => vec![plain.dated(it.now + dice.below(200) as i64)],
        4 | 5 => vec![plain.depending(dependency)],
        _ => {
            for _ in 0..dice.below(3) {
                let (name, value) = dice.one_of(&TYPES);
                plain = plain.with_type(name, value);
            }
            vec![plain]
        }
    }
}

fn step(it: &mut Fixture, next_id: u64, mut dice: Dice) {
    let (jobs, now) = (it.jobs(), it.now);
    let mut pick = |is_wanted: fn(&JobState) -> bool| {
        let ids = Vec::from_iter(jobs.iter().filter(|job| is_wanted(&job.state)).map(|job| job.id));
        if ids.is_empty() { JobId(0) } else { dice.one_of(&ids) }
    };
    let (any, running) = (pick(|_| true), pick(|state| matches!(state, JobState::Running(_))));
    let (unit, later) = (dice.below(4) as u32, now + dice.one_of(&[0, 1, 10, 60]));
    let event = match dice.below(40) {
        0..10 => {
            return it.cycle_as_from_scratch(later, dice.one_of(&[Scope::Starts, Scope::Forecast]));
        }
        10..19 => {
            let queue = dice.one_of(&["default", "default", "owner"]);
            let jobs = new_jobs(it, next_id, any, &mut dice).into_iter();
            Event::Submit(jobs.map(|job| job.with(|it| it.queue = queue.into())).collect())
        }
        19..23 => Event::End(running, dice.one_of(&Outcome::ALL).into(), now),
        23 => Event::Hold(any),
        24 => Event::Release(any),
        25 => Event::Cancel(any),
        26 | 27 => Event::Retry(any),
        28 => Event::Waive(any),
        29 => Event::Forget(any),
        30 => Event::Unstart(running),
        31 => Event::Redate(running, now - 5),
        32 => Event::Shrink(running, units(unit, unit + 1), now),
        33 => Event::Evicting(running, Eviction { by: EvictedBy::Job(any), until: later }),
        34 => dice.one_of(&[Event::Claim(any), Event::Rejudge]),
        35 => Event::Report(running, Report { is_initialised: true, ..Report::default() }, now),
        36 => Event::Reshape(cluster(2 + unit), dice.one_of(&[0, 5])),
        37 => {
            let window = Window::lasting(later, 50);
            Event::SetOutages(vec![Outage { units: units(unit, unit + 1), window }])
        }
        38 => units_for_each_user(2 + dice.below(9)),
        _ => {
            *it = Fixture { now, ..Fixture::on(cluster(2 + unit)).with_guarantee() };
            Event::Restore(jobs.clone())
        }
    };
    if it.try_apply(event).is_err() {
        assert_eq!((it.jobs(), &it.effects[..]), (jobs, &[][..]), "a refusal changes nothing");
    }
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_state_stays_valid(rolls in prop::collection::vec(any::<u64>(), 0..200)) {
        let mut it = Fixture::new(4, []).with_guarantee();
        for (index, roll) in (0..).zip(rolls) {
            step(&mut it, 1 + 4 * index, Dice(roll));
        }
    }
}

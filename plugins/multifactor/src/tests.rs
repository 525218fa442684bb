use slotwise_sdk::testing::{self, Usage, symbol, with_world};

use super::*;

const NOW: i64 = 1_000_000;

/// On 8 units. Ada has used all that was used, and the last job says nothing of itself.
fn scores(adjust: impl FnOnce(&mut Multifactor)) -> Vec<f64> {
    let jobs = [
        Job { units: 8, walltime: 2, user: symbol("ada"), ..testing::job(1) },
        Job {
            submitted: NOW - 100_000,
            units: 2,
            walltime: 2,
            queue: symbol("fast"),
            ..testing::job(2)
        },
        Job { submitted: NOW, units: 0, ..testing::job(3) },
    ];
    with_world(|world| {
        (world.now, world.total_units) = (NOW, 8);
        world.usage = vec![Usage { user: "ada", at: NOW, used: 5, ..Usage::default() }];
        world.job_numbers = [
            ((1, "label.qos"), 0.5),
            ((2, "label.qos"), 7.0),
            ((1, "label.nice"), 3.0),
            ((2, "label.nice"), -2.0),
        ]
        .into();
    });
    let mut policy = Multifactor::default();
    adjust(&mut policy);
    policy.score(&jobs).expect("the world knows every key")
}

#[test]
fn every_weight_is_0_by_default() {
    assert_eq!(scores(|_| {}), [0.0; 3]);
}

#[test]
fn age_grows_for_a_week_and_then_stops() {
    assert_eq!(scores(|it| it.age_weight = 1.0), [1.0, 100_000.0 * 1.65e-6, 0.0]);
}

#[test]
fn a_queue_has_the_factor_set_for_it_or_0() {
    let factors = [("fast".into(), 1.5)].into();
    assert_eq!(scores(|it| (it.queue_weight, it.queue_factors) = (2.0, factors)), [0.0, 3.0, 0.0]);
}

#[test]
fn size_favours_small_jobs_or_big_ones() {
    assert_eq!(scores(|it| it.size_weight = 1.0), [0.0, 0.75, 1.0]);
    assert_eq!(scores(|it| (it.size_weight, it.size_favours_big) = (1.0, true)), [1.0, 0.25, 0.0]);
}

#[test]
fn work_favours_small_jobs_or_big_ones() {
    assert_eq!(scores(|it| it.work_weight = 16.0), [1.0, 4.0, 16.0]);
    assert_eq!(
        scores(|it| (it.work_weight, it.work_favours_big) = (16.0, true)),
        [15.0, 12.0, 0.0]
    );
}

#[test]
fn karma_divides_and_is_clamped_when_negative() {
    assert_eq!(scores(|it| it.karma_weight = 1.0), [0.5, 1.0, 1.0]);
    for percent in [50.0, 100.0] {
        let targets = [(String::new(), percent)].into();
        let scores = scores(|it| (it.karma_weight, it.karma.user_targets) = (1.0, targets));
        assert_eq!(scores, [0.5, 100.0, 100.0]);
    }
}

#[test]
fn qos_and_nice_come_from_labels_and_are_at_most_1() {
    assert_eq!(scores(|it| it.qos_weight = 1.0), [0.5, 1.0, 0.0]);
    assert_eq!(scores(|it| it.nice_weight = 1.0), [1.0, -2.0, 0.0]);
}

#[test]
fn the_factors_add_up_by_weight() {
    let scores = scores(|it| (it.size_weight, it.karma_weight, it.qos_weight) = (4.0, 2.0, 10.0));
    assert_eq!(scores, [0.0 + 1.0 + 5.0, 3.0 + 2.0 + 10.0, 4.0 + 2.0 + 0.0]);
}

use std::sync::Arc;

use super::fixture::*;
use super::policies::{instance, simple};
use crate::{Event, JobId, NODE, Quotas, Rule, RuleSet, Scope, Selector, Shape, types};

pub(super) fn units_for_each_user(most: u64) -> Event {
    let rule = Rule { user: Selector::Each, max_units: Some(most), ..Rule::default() };
    let rule_sets = vec![RuleSet { name: String::new(), rules: vec![rule] }];
    Event::SetQuotas(Arc::new(Quotas { rule_sets, ..Quotas::default() }))
}

#[test]
fn a_quota_holds_back_only_the_user_who_has_reached_it() {
    let mut it = Fixture::new(6, [job(1, 2), job(2, 1), job(3, 2).with(|it| it.user = "b".into())]);
    it.apply(units_for_each_user(2));
    let cycle = it.cycle(0);
    assert_eq!(it.outline(), "1 running 0-1, 2 waiting, 3 running 2-3");
    assert_eq!(cycle.start_of(2), Some(100));
    assert_eq!(cycle.reason_of(2), "waits for room under max_units = 2 of the quota *,*,*,/");
}

#[test]
fn a_job_that_alone_exceeds_a_quota_waits_unless_it_is_exempt() {
    let mut it = Fixture::new(6, [job(1, 3), job(2, 3).with_type(types::NO_QUOTAS, "")]);
    it.apply(units_for_each_user(2));
    assert_eq!(it.cycle(0).reason_of(1), "alone exceeds max_units = 2 of the quota *,*,*,/");
    assert_eq!(it.outline(), "1 waiting, 2 running 0-2");
}

#[test]
fn a_forecast_says_when_a_quota_overrules_the_select_policy() {
    let remark = "gets the lowest units, since those that `simple` chose would exceed \
                  max_units = 2 of the quota *,*,*,/";
    let cases = [
        (2, Scope::Forecast, "1 running 0", vec![(JobId(1), remark.to_owned())]),
        (2, Scope::Starts, "1 running 0", vec![]),
        (4, Scope::Forecast, "1 running 1-4", vec![]),
    ];
    for (most, scope, outline, remarks) in cases {
        let node = |cores| Shape::new(NODE, 1, vec![Shape::new("core", cores, vec![])]);
        let mut it = Fixture::on(cluster_of(vec![node(1), node(4)]));
        it.policies.sets[0].select = Some(instance(simple()));
        it.apply(units_for_each_user(most));
        it.submit([job(1, 1)]);
        assert_eq!(it.cycle_for(0, scope).notes.remarks, remarks);
        assert_eq!(it.outline(), outline);
    }
}

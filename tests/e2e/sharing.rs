//! Containers, placeholders, timesharing and quotas in one plan, and plugins that try to break them.

use serde_json::{Value, json};

use crate::support::{column, outline, plan, rogue};

/// Jobs on `cores` cores, each given as its cores, its walltime and any other keys.
fn scenario(cores: u32, jobs: &[(u32, u32, Value)]) -> Value {
    let job = |((cores, walltime, keys), id): (&(u32, u32, Value), u32)| {
        let mut job = json!({"id": id, "request": format!("core={cores}"), "walltime": walltime});
        job.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        job
    };
    let jobs: Vec<_> = jobs.iter().zip(1..).map(job).collect();
    json!({"cluster": [{"shape": format!("node=1/core={cores}")}], "jobs": jobs})
}

fn typed(name: &str, value: &str) -> Value {
    json!({"types": {name: value}})
}

fn running(units: &str, mut keys: Value) -> Value {
    (keys["state"], keys["start"], keys["units"]) = (json!("running"), json!(0), json!(units));
    keys
}

#[track_caller]
fn check(scenario: &Value, expected: &str) {
    assert_eq!(outline(&plan(scenario, &[])), expected);
}

#[test]
fn inner_jobs_compete_only_for_their_container() {
    let inner = || typed("inner", "c");
    let jobs = [
        (2, 100, typed("container", "c")),
        (2, 60, inner()),
        (1, 40, inner()),
        (2, 40, inner()),
        (4, 10, json!({})),
        (1, 10, typed("inner", "other")),
    ];
    check(
        &scenario(4, &jobs),
        "1@0:0-1, 2@0:0-1, 3@60:0, 4 container-full, 5@100:0-3, 6 no-container",
    );
}

#[test]
fn containers_nest_and_add_up_in_time() {
    let nested = json!({"types": {"inner": "c", "container": ""}});
    let container = || typed("container", "c");
    let jobs =
        [(4, 50, container()), (4, 50, container()), (2, 80, nested), (1, 80, typed("inner", "3"))];
    check(&scenario(4, &jobs), "1@0:0-3, 2@50:0-3, 3@0:0-1, 4@0:0");
}

#[test]
fn an_inner_jobs_guard_must_fit_in_the_bare_walltime() {
    let jobs = [
        (1, 100, typed("container", "c")),
        (1, 91, typed("inner", "c")),
        (1, 90, typed("inner", "c")),
    ];
    let mut scenario = scenario(1, &jobs);
    scenario["guard"] = json!(10);
    check(&scenario, "1@0:0, 2 container-full, 3@0:0");
}

#[test]
fn a_placeholder_lends_its_units_once() {
    let allow = || typed("allow", "p");
    let jobs = [
        (2, 100, typed("placeholder", "p")),
        (3, 10, allow()),
        (2, 10, allow()),
        (4, 10, json!({})),
    ];
    check(&scenario(4, &jobs), "1@0:0-1, 2@0:0-2, 3@10:0-1, 4@100:0-3");
}

#[test]
fn every_holder_must_admit_a_timesharing_job() {
    let of = |user, pattern| json!({"user": user, "types": {"timesharing": pattern}});
    let jobs = [
        (1, 100, of("ann", "*,*")),
        (1, 50, of("bob", "user,*")),
        (1, 10, of("ann", "*,*")),
        (1, 10, of("bob", "*,*")),
    ];
    check(&scenario(1, &jobs), "1@0:0, 2@0:0, 3@50:0, 4@0:0");
}

#[test]
fn a_quota_delays_a_job_and_the_plan_names_the_limit() {
    let of = |user| json!({"user": user});
    let mut scenario = scenario(
        8,
        &[(2, 50, of("ann")), (2, 10, of("ann")), (2, 10, of("bob")), (4, 10, of("bob"))],
    );
    scenario["quotas"] = json!([{"user": "/", "max_units": 3}]);
    let plan = plan(&scenario, &[]);
    assert_eq!(outline(&plan), "1@0:0-1, 2@50:0-1, 3@0:2-3, 4 quota");
    assert_eq!(
        column(&plan["placements"], "delay"),
        "null null waits for room under max_units = 3 of the quota *,*,*,/"
    );
    assert_eq!(
        column(&plan["unplanned"], "reason"),
        "alone exceeds max_units = 3 of the quota *,*,*,/"
    );
}

#[test]
fn jobs_under_a_quota_that_never_fit_their_container_are_each_left_out() {
    let jobs = [
        (1, 10, typed("container", "c")),
        (1, 20, typed("inner", "c")),
        (1, 20, typed("inner", "c")),
    ];
    let mut scenario = scenario(2, &jobs);
    scenario["quotas"] = json!([{"max_jobs": 5}]);
    check(&scenario, "1@0:0, 2 container-full, 3 container-full");
}

#[test]
fn no_quotas_skips_the_check_but_not_the_count() {
    let mut scenario = scenario(8, &[(4, 50, typed("no_quotas", "")), (1, 10, json!({}))]);
    scenario["quotas"] = json!([{"max_units": 2}]);
    check(&scenario, "1@0:0-3, 2@50:0");
}

#[test]
fn other_jobs_see_neither_the_units_nor_the_quota_use_of_besteffort_jobs() {
    let besteffort = || typed("besteffort", "");
    let mut scenario = scenario(
        2,
        &[(2, 100, running("0-1", besteffort())), (1, 10, besteffort()), (2, 20, json!({}))],
    );
    scenario["quotas"] = json!([{"max_jobs": 1}]);
    let plan = plan(&scenario, &[]);
    assert_eq!(outline(&plan), "2@100:0, 3@0:0-1");
    assert_eq!(plan["evictions"], json!([{"job": 1, "by": 3, "until": 0}]));
}

/// The rogue books the later half of the jobs properly, and then misbehaves with the first.
#[track_caller]
fn under(misdeed: &str, mut scenario: Value) -> Value {
    scenario["policy"] = json!({"place": {"use": rogue(), "misdeed": misdeed}});
    plan(&scenario, &[])
}

#[track_caller]
fn is_refused(misdeed: &str, scenario: Value, words: &str) {
    let (honest, plan) = (plan(&scenario, &[]), under(misdeed, scenario));
    assert_eq!(column(&plan["faults"], "cause"), "refused");
    assert!(column(&plan["faults"], "message").contains(words), "{plan}");
    assert_eq!(outline(&plan), outline(&honest));
}

fn one_inner_job(walltime: u32) -> Value {
    scenario(
        4,
        &[(2, 100, running("0-1", typed("container", "c"))), (1, walltime, typed("inner", "c"))],
    )
}

#[test]
fn a_plugin_cannot_take_a_job_out_of_its_container() {
    is_refused(
        "take-the-last-units",
        one_inner_job(10),
        "unit 3, which is not free in its container",
    );
    is_refused("start-now", one_inner_job(101), "does not fit in its container");
}

#[test]
fn a_plugin_sees_what_is_free_inside_a_container() {
    let plan = under("take-the-highest-free-unit", one_inner_job(10));
    assert_eq!((outline(&plan).as_str(), &plan["faults"]), ("2@0:1", &json!([])));
}

#[test]
fn a_plugin_cannot_take_a_container_away_from_its_inner_job() {
    let jobs = [
        (1, 10, json!({})),
        (1, 10, json!({})),
        (1, 10, typed("inner", "c")),
        (1, 10, typed("container", "c")),
    ];
    is_refused("unbook-the-last", scenario(4, &jobs), "while job 3 was booked in it");
}

#[test]
fn a_plugin_cannot_break_a_quota() {
    let mut scenario = scenario(4, &[(1, 10, json!({})), (1, 10, json!({}))]);
    scenario["quotas"] = json!([{"max_jobs": 1}]);
    for misdeed in ["start-now", "take-the-last-units"] {
        is_refused(misdeed, scenario.clone(), "exceeds max_jobs = 1");
    }
}

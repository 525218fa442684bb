//! What the core and the bundled policies decide.

use serde_json::{Value, json};

use crate::support::{Folder, column, outline, plan, try_plan, workspace};

/// Waiting jobs, numbered from 1, as `(request, walltime)`.
pub fn queue(shape: &str, jobs: &[(&str, u32)]) -> Value {
    let jobs: Vec<_> = jobs
        .iter()
        .zip(1..)
        .map(
            |((request, walltime), id)| json!({"id": id, "request": request, "walltime": walltime}),
        )
        .collect();
    json!({"cluster": [{"shape": shape}], "jobs": jobs})
}

pub fn with_job(mut scenario: Value, job: Value) -> Value {
    scenario["jobs"].as_array_mut().unwrap().push(job);
    scenario
}

fn running(units: &str, walltime: u32) -> Value {
    json!({"id": 90, "state": "running", "start": 0, "walltime": walltime, "units": units})
}

#[track_caller]
fn check(scenario: &Value, flags: &[&str], expected: &str) {
    let plan = plan(scenario, flags);
    assert_eq!((outline(&plan).as_str(), &plan["faults"]), (expected, &json!([])));
}

#[test]
fn the_example_shows_a_table_a_chart_and_reasons() {
    let shown = Folder::new().run(&["plan", &workspace("examples/backfill.toml")]).exits(0).stdout;
    assert!(
        shown.contains(
            "  2  wide     planned   7200  10800  ························▒▒▒▒▒▒▒▒▒▒▒▒  0-31"
        ),
        "{shown}"
    );
    assert!(shown.contains("asks for 8 of `node`; the cluster has 5"), "{shown}");
}

#[test]
fn a_whole_node_counts_everything_in_it() {
    let plan = plan(
        &queue(
            "node=2/(socket=2/core=2 + gpu=1 + memory=100)",
            &[("node=1", 5), ("node=1/(socket=1 + memory=70)", 5)],
        ),
        &[],
    );
    assert_eq!(
        column(&plan["placements"], "counts"),
        r#"{"core":4,"gpu":1,"memory":100} {"core":2,"memory":70}"#
    );
    assert_eq!(column(&plan["placements"], "nodes"), r#"["node0"] ["node1"]"#);
}

#[test]
fn open_counts_take_what_is_free() {
    for (count, expected) in [("ALL", "1@100:0-5"), ("BEST", "1@0:1-5"), ("BESTHALF", "1@0:1-2")] {
        check(
            &with_job(queue("node=6", &[(&format!("node={count}"), 10)]), running("0", 100)),
            &[],
            expected,
        );
    }
}

#[test]
fn the_alternative_that_ends_first_wins_and_the_first_on_a_tie() {
    for (walltime, expected) in [(200, "1@100:0-1"), (110, "1@100:0-1"), (109, "1@0:1")] {
        let job = json!({"id": 1, "alternatives": [{"request": "node=2", "walltime": 10}, {"request": "node=1", "walltime": walltime}]});
        check(&with_job(with_job(queue("node=2", &[]), job), running("0", 100)), &[], expected);
    }
}

#[test]
fn the_guard_follows_every_job_and_counts_against_outages() {
    let mut scenario =
        with_job(queue("node=1", &[("node=1", 10), ("node=1", 10)]), running("0", 100));
    scenario["guard"] = json!(5);
    scenario["unavailable"] = json!([{"units": "0", "from": 134, "until": 200}]);
    check(&scenario, &[], "1@105:0, 2@200:0");
}

#[test]
fn a_job_that_outlives_its_walltime_keeps_its_units() {
    let mut scenario = with_job(queue("node=1", &[("node=1", 10)]), running("0", 100));
    scenario["now"] = json!(150);
    check(&scenario, &[], "1@151:0");
}

#[test]
fn every_unplanned_job_has_its_own_reason() {
    let mut scenario = queue(
        "node=2/core=2",
        &[("gpu=1", 1), ("node=2", 1), ("core=1", 1), ("core=1", 1), ("core=1", 1), ("core=1", 1)],
    );
    scenario["unavailable"] = json!([{"units": "3"}]);
    scenario["jobs"][2]["state"] = json!("held");
    scenario["jobs"][3]["after"] = json!([2]);
    scenario["jobs"][4]["after"] = json!([77]);
    scenario["jobs"][5]["after"] = json!([50]);
    let scenario = with_job(scenario, json!({"id": 50, "state": "failed"}));
    check(
        &scenario,
        &[],
        "1 never-fits, 2 unavailable, 3 held, 4 upstream-unplanned, 5 unknown-upstream, 6 blocked",
    );
}

#[test]
fn each_place_policy_backfills_as_far_as_its_name_says() {
    let scenario = with_job(
        queue("node=4", &[("node=2", 100), ("node=4", 100), ("node=1", 250)]),
        running("0-2", 100),
    );
    check(&scenario, &["--place", "fcfs"], "1 passed-over, 2 passed-over, 3 passed-over");
    check(&scenario, &["--place", "easy"], "1@100:0-1, 2 passed-over, 3@0:3");
    check(&scenario, &["--set", "place.depth=1"], "1@100:0-1, 2 passed-over, 3@0:3");
    check(&scenario, &[], "1@100:0-1, 2@200:0-3, 3@300:0");
}

#[test]
fn easy_promises_a_time_but_no_particular_units() {
    let scenario = with_job(
        queue("node=4", &[("node=3", 10), ("node=1", 500), ("node=1", 500)]),
        running("2-3", 100),
    );
    check(&scenario, &["--place", "easy"], "1@100:1-3, 2@0:0, 3 passed-over");
}

#[test]
fn order_policies_sort_blend_and_yield_to_the_wait_limit() {
    let mut scenario = queue("node=3", &[("node=2", 30), ("node=3", 10), ("node=2", 12)]);
    let first =
        |scenario: &Value, flags: &[&str]| column(&plan(scenario, flags)["placements"], "job");
    assert_eq!(first(&scenario, &["--order", "sjf"]), "2 3 1");
    assert_eq!(first(&scenario, &["--order", "saf"]), "3 2 1");
    assert_eq!(first(&scenario, &["--order", "f1"]), "3 1 2");
    scenario["now"] = json!(100);
    (0..3).for_each(|index| scenario["jobs"][index]["submitted"] = json!(10 * index));
    assert_eq!(first(&scenario, &["--order", "sjf", "--wait-limit", "99"]), "1 2 3");
    assert_eq!(first(&scenario, &["--order", "sjf", "--wait-limit", "100"]), "2 3 1");
    for (weight, expected) in [(0.1, "2 3 1"), (1.0, "2 1 3"), (9.0, "1 2 3")] {
        scenario["policy"] = json!({"order": [{"use": "sjf"}, {"use": "fifo", "weight": weight}]});
        assert_eq!(first(&scenario, &[]), expected);
    }
}

#[test]
fn select_policies_keep_fragments_few() {
    crate::support::scenarios_pass("select");
    Folder::new().run(&["test", &workspace("examples/gpu-fragmentation.toml")]).exits(0);
}

#[test]
fn select_policies_choose_among_the_nodes_that_fit() {
    let scenario = with_job(
        queue("switch=2/node=2/core=4", &[("switch=1/node=1/core=2", 10)]),
        running("0 8-9 12-14", 100),
    );
    check(&scenario, &[], "1@0:1-2");
    check(&scenario, &["--select", "pack"], "1@0:10-11");
    check(&scenario, &["--select", "spread"], "1@0:4-5");
}

#[test]
fn queues_go_by_priority_each_with_its_own_policies() {
    let mut scenario = queue("node=1", &[("node=1", 5), ("node=1", 20), ("node=1", 10)]);
    (1..3).for_each(|index| scenario["jobs"][index]["queue"] = json!("urgent"));
    scenario["queues"] = json!({"urgent": {"priority": 1, "policy": {"order": "sjf"}}});
    check(&scenario, &[], "1@30:0, 2@10:0, 3@0:0");
}

#[test]
fn each_kind_of_dependency_waits_for_its_own_event() {
    let mut scenario = queue("node=5", &[("node=1", 1); 4]);
    for (index, kind) in
        ["after-success", "after-any", "after-failure", "after-start"].iter().enumerate()
    {
        scenario["jobs"][index]["after"] = json!([{"job": 90, "kind": kind}]);
    }
    check(
        &with_job(scenario.clone(), running("4", 100)),
        &[],
        "1@100:0, 2@100:1, 3 blocked, 4@0:0",
    );
    let ended = |state: &str| with_job(scenario.clone(), json!({"id": 90, "state": state}));
    check(&ended("succeeded"), &[], "1@0:0, 2@0:1, 3 blocked, 4@0:2");
    check(&ended("failed"), &[], "1 blocked, 2@0:0, 3@0:1, 4@0:2");
    check(&ended("waived"), &[], "1 blocked, 2@0:0, 3@0:1, 4 blocked");
    check(
        &ended("waived"),
        &["--set", "depend.only_on_success=false"],
        "1@0:0, 2@0:1, 3 blocked, 4 blocked",
    );
}

#[test]
fn an_unknown_kind_blocks_only_its_own_job_and_says_why() {
    let mut scenario = queue("node=2", &[("node=1", 1); 3]);
    scenario["jobs"][1]["after"] = json!([{"job": 1, "kind": "afterok"}]);
    scenario["jobs"][2]["after"] = json!([1]);
    check(&scenario, &[], "1@0:0, 2 blocked, 3@1:0");
    assert!(column(&plan(&scenario, &[])["unplanned"], "remarks").contains("after-success"));
}

#[test]
fn cancelling_blocked_jobs_cascades_down_a_long_chain() {
    let mut scenario = queue("node=1", &[("node=1", 1); 3000]);
    (1..3000).for_each(|index| scenario["jobs"][index]["after"] = json!([index]));
    scenario["jobs"][0]["state"] = json!("failed");
    let plan = plan(&scenario, &["--set", "depend.cancel_blocked=true"]);
    assert_eq!(
        plan["unplanned"][2998]["reason"],
        "depends on job 2999 (after-success), which was cancelled"
    );
}

#[test]
fn a_cycle_of_dependencies_is_refused_with_its_jobs() {
    let mut scenario = queue("node=1", &[("node=1", 1); 4]);
    for (index, after) in [(0, 2), (1, 3), (2, 4), (3, 2)] {
        scenario["jobs"][index]["after"] = json!([after]);
    }
    try_plan(&scenario, &[]).complains(2, "(2 after 3 after 4 after 2)");
    let mut alone = queue("node=1", &[("node=1", 1)]);
    alone["jobs"][0]["after"] = json!([1]);
    try_plan(&alone, &[]).complains(2, "(1 after 1)");
}

#[test]
fn every_bundled_plugin_is_listed_with_its_settings() {
    let listed = Folder::new().run(&["plugin", "list", "--json"]).exits(0).json();
    let built = std::fs::read_dir(workspace("plugins/dist")).unwrap().count();
    assert_eq!(listed.as_array().unwrap().len(), built);
    assert!(column(&listed, "settings").contains(r#"{"backfill":"queue"}"#));
}

//! Elastic jobs and the `share` hook, in plans and with real processes.

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::daemon::{Daemon, UNTIL_GO};
use crate::support::{
    Folder, column, eventually, list, plan, rogue, scenarios_pass, try_plan, workspace,
};

const SITE: &str = r#"
cluster = [{ shape = "node=1/memory=4" }]
queues.services = {}
queues.other = {}
policy.preempt = "least-invested"
policy.eviction.min_run = 0
policy.share = { use = "weighted", cycle = 0, classes = { default = {}, services.policy = "fixed" } }
"#;

/// Waits until the job's grant, and how many processes are assigned, pending and removing, are these.
#[track_caller]
fn stands(daemon: &Daemon, job: &str, counts: [u32; 4]) -> Value {
    let mut explanation = Value::Null;
    eventually(&format!("job {job} stands at {counts:?}"), || {
        explanation = daemon.json(&["explain", job]);
        ["grant", "assigned", "pending", "removing"].map(|key| explanation["share"][key].clone())
            == counts.map(Value::from)
    });
    explanation
}

/// One job fills the node and another has just come.
fn crowded(policy: Value) -> Value {
    let processes = [0, 1].map(|unit| json!({"units": unit.to_string()}));
    json!({
        "now": 1000,
        "cluster": [{"shape": "node=1/memory=3"}],
        "policy": policy,
        "jobs": [
            {"id": 10, "request": "memory=1", "elastic": {"max": 2, "processes": processes}},
            {"id": 20, "request": "memory=1", "elastic": {"max": 2}},
        ],
    })
}

#[test]
fn each_rule_of_sharing_holds() {
    scenarios_pass("elastic");
}

#[test]
fn a_failed_policy_is_replaced_by_one_that_evicts_nothing() {
    assert_eq!(column(&plan(&crowded(json!({})), &[])["evictions"], "job"), "11");
    let misdeeds = [
        ("trap", "trap"),
        ("wrong-length", "bad-answer"),
        ("grant-too-many", "bad-answer"),
        ("unknown-node", "bad-answer"),
        ("unknown-job", "bad-answer"),
        ("use-board", "forbidden"),
    ];
    for (misdeed, cause) in misdeeds {
        let setting = format!("share.misdeed={misdeed}");
        let plan = plan(&crowded(json!({})), &["--share", &rogue(), "--set", &setting]);
        let faults = &plan["faults"];
        assert_eq!(
            [column(faults, "hook"), column(faults, "cause")],
            ["share", cause],
            "{misdeed}"
        );
        assert_eq!(
            [column(&plan["evictions"], "job"), column(&plan["placements"], "job")],
            ["", "20"]
        );
    }
    let pausing = json!({"share": {"use": rogue(), "misdeed": "trap"}, "on_failure": "pause"});
    let paused = plan(&crowded(pausing), &[]);
    assert_eq!(column(&paused["elastic"], "code"), "paused paused");
    assert_eq!(paused["placements"], json!([]));
}

#[test]
fn what_cannot_be_elastic_is_told_why() {
    let flaws = [
        (json!({"walltime": 60}), "no `walltime`"),
        (json!({"request": "node=2"}), "one process on one node"),
        (json!({"elastic": {"max": 0}}), "from 1 to 100000"),
        (json!({"elastic": {"max": 1, "threads": 0}}), "at least one thread"),
        (json!({"elastic": {"max": 1, "item_time": -1}}), "between 0 and a hundred years"),
        (json!({"elastic": {"max": 11}, "id": 1}), "two jobs have the id 10"),
        (json!({"types": {"container": ""}}), "both elastic and `container`"),
    ];
    for (change, words) in flaws {
        let mut scenario = crowded(json!({}));
        scenario["jobs"][1].as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        try_plan(&scenario, &[]).complains(2, words);
    }
    let mut scenario = crowded(json!({}));
    scenario["queues"] = json!({"own": {"policy": {"share": {"use": "weighted", "quantum": 2}}}});
    try_plan(&scenario, &[]).complains(2, "one share policy decides for all queues");
}

#[test]
fn reports_and_evictions_outlive_the_daemon() {
    let mut daemon = Daemon::with(SITE);
    let flags =
        ["--elastic=6", "--items=900", "-l", "memory=1", "--checkpoint=10m", "--signal=CONT"];
    daemon.submit(&flags, &UNTIL_GO);
    let first = stands(&daemon, "1", [1, 1, 0, 0]);
    assert_eq!(first["remarks"], json!(["class default, order 1, cap 1 (initialising)"]));
    assert_eq!(first["decided_by"], json!({"share": "weighted"}));
    daemon.run(&["report", "1.5", "--initialised"]).complains(1, "only a running process");
    daemon.ok(&["report", "1", "--left=800", "--item-time=60"]);
    stands(&daemon, "1", [4, 4, 0, 0]);
    for (process, investment) in [("1.0", "30"), ("1.1", "2.5"), ("1.2", "20"), ("1.3", "40")] {
        daemon.ok(&["report", process, "--investment", investment]);
    }
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();

    let service = ["--elastic=1", "-l", "memory=1", "-q", "services", "--type=service"];
    daemon.submit(&service, &UNTIL_GO);
    assert_eq!(stands(&daemon, "1", [3, 3, 0, 1])["share"]["left"], 800);
    let before = daemon.run(&["capture"]).json()["jobs"][0]["elastic"]["processes"].clone();
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();

    assert_eq!(stands(&daemon, "7", [1, 0, 1, 0])["waits_for"], json!([2]));
    assert_eq!(daemon.json(&["explain", "1.1"])["reason"], "is being evicted as its share shrank");
    assert!(daemon.ok(&["explain", "1"]).contains("3 assigned, 0 pending, 1 being removed"));
    let capture = daemon.run(&["capture"]);
    assert_eq!(capture.json()["jobs"][0]["elastic"]["processes"], before);
    let plan = daemon.write("now.json", capture.stdout).run(&["plan", "now.json", "--json"]).json();
    assert_eq!(
        [column(&plan["elastic"], "pending"), column(&plan["evictions"], "job")],
        ["0 1", ""]
    );

    daemon.ok(&["report", "1", "--left=0"]);
    daemon.write("go", "");
    daemon.ok(&["wait", "1", "7"]);
    assert_eq!(column(&daemon.json(&["jobs", "--all"]), "attempts"), "1 1 1 1 0 0 1");
}

#[test]
fn a_swap_changes_the_shares_and_a_refusal_is_kept() {
    let daemon = Daemon::with(SITE);
    daemon.submit(&["--elastic=4", "-l", "memory=1"], &UNTIL_GO);
    stands(&daemon, "1", [1, 1, 0, 0]);
    daemon.replace("config.toml", SITE.replace("default = {}", "default.init_cap = 3"));
    stands(&daemon, "1", [3, 3, 0, 0]);
    let status = daemon.json(&["policy", "status"]);
    assert!(
        list(&status["active"]).iter().any(|it| it["hook"] == "share" && it["name"] == "weighted")
    );

    daemon.submit(&["--elastic=1", "-l", "memory=1", "-q", "other"], &["true"]);
    daemon.run(&["wait", "5"]).exits(1);
    let reason = "is refused: there is no class for the queue `other`";
    assert_eq!(daemon.json(&["explain", "5"])["reason"], reason);
    daemon
        .try_submit(&["--elastic=2", "-l", "memory=5"], &["true"])
        .complains(1, "could never run");
    daemon.ok(&["cancel", "1"]);
    daemon.reaches("cancelled cancelled cancelled cancelled cancelled");
    daemon.run(&["report", "1", "--left=1"]).complains(1, "not an elastic job that is live");
}

#[test]
fn the_example_grows_gives_way_and_loses_no_item() {
    let config = std::fs::read_to_string(workspace("examples/elastic/daemon.toml")).unwrap();
    let daemon = Daemon::with(&config);
    // Items in a hand that does nothing keep the job from ending before the test has seen it grow.
    for (folder, items) in [("inbox", 40), ("hands/test", 400)] {
        std::fs::create_dir_all(daemon.path(folder)).unwrap();
        for item in 0..items {
            daemon.write(&format!("{folder}/{item}"), "text");
        }
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_slotwise")).parent().unwrap().display();
    let path = format!("PATH={binaries}:{}", std::env::var("PATH").unwrap());
    let worker = workspace("examples/elastic/worker.sh");
    daemon.submit(&["--elastic=8", "-l", "memory=1", "--clean-env", "-e", &path], &["sh", &worker]);
    stands(&daemon, "1", [8, 8, 0, 0]);

    daemon.submit(&["--elastic=1", "-l", "memory=3", "-q", "services"], &UNTIL_GO);
    stands(&daemon, "9", [1, 1, 0, 0]);
    stands(&daemon, "1", [5, 5, 0, 0]);
    std::fs::remove_dir_all(daemon.path("hands/test")).unwrap();
    daemon.ok(&["wait", "1"]);
    assert_eq!(std::fs::read_dir(daemon.path("done")).unwrap().count(), 40);
}

#[test]
fn a_replay_does_the_work_and_counts_every_run() {
    let folder = Folder::new();
    let work = workspace("tests/scenarios/elastic/work.toml");
    let figures = folder.run(&["simulate", &work, "--json"]).exits(0).json();
    assert_eq!(["jobs", "evictions", "max_wait"].map(|key| figures[key].clone()), [3, 1, 0]);
    let example = workspace("examples/elastic/scenario.toml");
    assert_eq!(folder.run(&["simulate", &example, "--json"]).exits(0).json()["skipped"], 0);
    folder.write("endless.json", crowded(json!({})).to_string());
    folder.run(&["simulate", "endless.json"]).complains(2, "job 10 would never end");
}

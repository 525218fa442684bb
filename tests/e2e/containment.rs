//! One job, one submission or one policy stops nobody else, and the daemon says what is wrong.

use std::io::Write;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO};
use crate::plan::{queue, with_job};
use crate::support::{column, eventually, list, outline, plan, rogue};

fn daemon_with(hook: &str, settings: &str, more: &str) -> Daemon {
    Daemon::with(&format!(
        "{TWO_CORES}[policy]\n{hook} = {{ use = {:?}, {settings} }}\n{more}",
        rogue()
    ))
}

/// Only an interruption ends its call.
fn hanging_on_job_2() -> Daemon {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&[], &UNTIL_GO);
    let order = format!("{{ use = {:?}, misdeed = \"loop\", poison = 13, tag = 1 }}", rogue());
    daemon.replace(
        "config.toml",
        format!("{TWO_CORES}[policy]\norder = {order}\n[limits]\ntime = \"1h\""),
    );
    daemon.status_when("it is swapped in", |status| status["generation"] == 2);
    daemon.reaches("running");
    let calls = || daemon.read("daemon.log").matches("signed order").count();
    let before = calls();
    daemon.submit(&["--priority", "13"], &["true"]);
    eventually("the policy has been called", || calls() > before);
    daemon
}

#[test]
fn a_job_that_hangs_or_crashes_a_plugin_is_found_and_named() {
    for (hook, misdeed) in [("order", "loop"), ("order", "nan"), ("place", "trap")] {
        let mut scenario = queue("node=1/core=1", &[("core=1", 10); 4]);
        scenario["jobs"][2]["priority"] = json!(13);
        scenario["policy"] = json!({hook: {"use": rogue(), "misdeed": misdeed, "poison": 13}});
        let plan = plan(&scenario, &[]);
        assert_eq!(outline(&plan), "1@20:0, 2@10:0, 3@30:0, 4@0:0", "{hook} {misdeed}");
        let [fault] = list(&plan["faults"]) else { panic!("{plan}") };
        assert_eq!((&fault["jobs"], &fault["about"]), (&json!([3]), &json!("job 3")));
    }
}

#[test]
fn its_owner_is_told_even_once_it_has_ended_and_the_notice_ends_with_it() {
    let daemon = daemon_with("order", "misdeed = \"trap\", poison = 13", "");
    daemon.submit(&["--priority", "13"], &UNTIL_GO);
    daemon.reaches("running");
    let notice = "in queue default of generation 1: for job 1, the order policy `rogue` crashed";
    assert!(daemon.ok(&["policy", "status"]).contains(notice));
    assert_eq!(daemon.http("GET /health", "").0, 200);
    daemon.write("go", "");
    daemon.status_when("the fault is over", |status| status["last_fault"]["ended"].is_i64());
    assert!(!daemon.ok(&["policy", "status"]).contains("crashed"));
    assert!(
        daemon.ok(&["explain", "1"]).contains("breaks the order policy `rogue`, which crashed")
    );
}

#[test]
fn a_failing_admit_refuses_that_submission_and_no_other() {
    let daemon = daemon_with("admit", "misdeed = \"trap\", poison = 13", "");
    for _ in 0..5 {
        let refused = daemon.try_submit(&["--priority", "13"], &["true"]);
        assert!(refused.stderr.contains("the rogue gave up"), "{}", refused.stderr);
    }
    assert_eq!(daemon.submit(&[], &["true"]), "1");
}

#[test]
fn a_misspelt_kind_gets_one_remark_however_many_edges_it_has() {
    let mut scenario = queue("node=1/core=1", &[("core=1", 10); 3]);
    let after = Vec::from_iter((1..=3).map(|job| json!({"job": job, "kind": "afterok"})));
    scenario =
        with_job(scenario, json!({"id": 4, "request": "core=1", "walltime": 10, "after": after}));
    let plan = plan(&scenario, &[]);
    let [remark] = list(&plan["unplanned"][0]["remarks"]) else { panic!("{plan}") };
    assert!(remark.as_str().unwrap().starts_with("`afterok` is no kind of dependency"));
}

#[test]
fn a_submission_with_many_slow_reviews_lets_other_requests_through() {
    let daemon = daemon_with("admit", "misdeed = \"dawdle\"", "");
    daemon.submit(&["--hold"], &["true"]);
    let groups = Vec::from_iter((0..300).map(|index| json!({"name": format!("g{index}")})));
    let body =
        json!({"command": ["true"], "folder": "/", "hold": true, "groups": groups}).to_string();
    let mut slow = daemon.connect();
    let head = "POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json";
    write!(slow, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let calls = |status: &Value| {
        let admit = list(&status["active"]).iter().find(|policy| policy["hook"] == "admit");
        admit.unwrap()["calls"].as_u64().unwrap()
    };
    daemon.status_when("its review has begun", |status| calls(status) > 1);
    assert_eq!(daemon.http("POST /v1/jobs/1/release", "").0, 200);
    assert!(calls(&daemon.json(&["policy", "status"])) < 301, "the release waited for all of it");
    eventually("it is in", || daemon.http("GET /v1/jobs/301", "").0 == 200);
    assert_eq!(calls(&daemon.json(&["policy", "status"])), 301, "each group is reviewed once");
}

#[test]
fn cancel_interrupts_a_policy_that_hangs() {
    let daemon = hanging_on_job_2();
    daemon.ok(&["cancel", "2"]);
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
    let status = daemon.json(&["policy", "status"]);
    assert_eq!((&status["last_fault"], &status["active"][0]["faults"]), (&json!(null), &json!(0)));
}

#[test]
fn a_hang_shows_in_health_and_term_interrupts_it() {
    let mut daemon = hanging_on_job_2();
    eventually("it is unhealthy", || daemon.http("GET /health", "").0 == 503);
    assert!(daemon.ok(&["policy", "status"]).contains("the scheduling thread has been busy"));
    assert!(daemon.http("GET /metrics", "").1.contains("slotwise_trouble{kind=\"loop\"} 1"));
    daemon.stop_with(Signal::SIGTERM);
}

#[test]
fn a_policy_that_is_set_aside_and_failing_forecasts_are_trouble_until_a_swap() {
    let limits = "[limits]\nset_aside_for = \"1h\"";
    let daemon = daemon_with("order", "misdeed = \"trap\", trigger = 777", limits);
    daemon.submit(&["-t", "777"], &UNTIL_GO);
    daemon.reaches("running");
    (0..3).for_each(|_| drop(daemon.submit(&["-l", "core=2"], &["true"])));
    (0..3).for_each(|_| drop(daemon.ok(&["wait", &daemon.submit(&["-t", "5"], &["true"])])));
    daemon.status_when("forecasts fail", |status| status["troubles"]["forecast"].is_string());
    let (status, health) = daemon.http("GET /health", "");
    assert!(status == 503 && health.contains("`rogue` is set aside in queue default"), "{health}");

    daemon.replace("config.toml", TWO_CORES);
    let status = daemon.status_when("all is well", |status| status["troubles"] == json!({}));
    assert_eq!((&status["last_fault"], daemon.http("GET /health", "").0), (&json!(null), 200));
}

#[test]
fn queues_that_differ_in_one_hook_share_the_instances_of_the_others() {
    // After two calls of one instance, the rogue gives up putting the last job first.
    let mut scenario = queue("node=1/core=1", &[("core=1", 10); 6]);
    scenario["policy"] = json!({"order": {"use": rogue(), "misdeed": "moody"}});
    for (index, name) in ["a", "b", "c"].into_iter().enumerate() {
        scenario["queues"][name] =
            json!({"priority": 3 - index, "policy": {"queue_depth": 10 + index}});
        (0..2).for_each(|job| scenario["jobs"][2 * index + job]["queue"] = json!(name));
    }
    assert_eq!(column(&plan(&scenario, &[])["placements"], "job"), "2 1 4 3 5 6");
}

//! Advance reservations and queues, and what a failed policy does to its queue.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES};
use crate::support::{
    Folder, column, outline, past_job, plan, replay, rogue, scenarios_pass, try_plan, workspace,
};

#[test]
fn each_rule_of_queues_and_reservations_holds() {
    scenarios_pass("reservations");
}

#[test]
fn a_reservation_is_neither_inner_nor_besteffort() {
    for types in [json!({"inner": "c"}), json!({"besteffort": ""})] {
        let job = json!({"id": 1, "request": "core=1", "walltime": 5, "at": 9, "types": types});
        try_plan(&json!({"cluster": [{"shape": "core=1"}], "jobs": [job]}), &[])
            .complains(2, "cannot be both a reservation");
    }
}

#[test]
fn a_reservation_keeps_its_date_and_units_across_a_restart() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.try_submit(&["--at=now+30m", "-l", "core=2"], &["true"]).complains(0, "on units 0-1");
    daemon.try_submit(&["--at=now+1h"], &["true"]).complains(1, "too few units are free");
    let before = daemon.json(&["explain", "1"]);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    assert_eq!(daemon.json(&["explain", "1"]), before);
    assert_eq!(before["reason"], "waits for its date");

    daemon.submit(&[], &["true"]);
    let end = before["at"].as_i64().unwrap() + 3600;
    assert_eq!(daemon.explained("3", "planned")["predicted_start"], end);
    let plan =
        daemon.write("now.json", daemon.ok(&["capture"])).run(&["plan", "now.json", "--json"]);
    assert_eq!(outline(&plan.json()), format!("3@{end}:0"));
    daemon.ok(&["cancel", "1"]);
    daemon.reaches("cancelled cancelled succeeded");
}

#[test]
fn a_reservation_starts_at_its_date_after_a_restart_and_its_end_stays_put() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--at=now+3s"], &["true"]);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.reaches("succeeded");
    let job = daemon.json(&["explain", "1"]);
    let [at, started, walltime] =
        ["at", "started", "walltime"].map(|key| job[key].as_i64().unwrap());
    assert!(started >= at);
    assert_eq!(started + walltime, at + 3600);
}

#[test]
fn a_drained_queue_plans_nothing_until_it_is_resumed() {
    let mut daemon = Daemon::with(&format!("queues.slow.priority = 1\n{TWO_CORES}"));
    daemon.run(&["drain", "--queue=slw"]).complains(1, "did you mean `slow`");
    daemon.ok(&["drain", "--queue=slow"]);
    daemon.submit(&["-q", "slow"], &["true"]);
    daemon.ok(&["policy", "reload"]);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.submit(&[], &["true"]);
    daemon.reaches("waiting succeeded");
    daemon.explained("1", "paused");
    daemon.ok(&["resume", "--queue=slow"]);
    daemon.reaches("succeeded succeeded");
}

#[test]
fn the_example_has_the_stock_queues() {
    let mut daemon =
        Daemon::stopped(&std::fs::read_to_string(workspace("examples/oar.toml")).unwrap());
    daemon.write("quotas.json", std::fs::read(workspace("examples/quotas.json")).unwrap());
    daemon.start();
    for queue in ["admin", "default", "besteffort"] {
        daemon.submit(&["--hold", "-q", queue], &["true"]);
    }
    assert_eq!(
        column(&daemon.json(&["jobs"]), "types"),
        r#"{"no_quotas":""} {} {"besteffort":""}"#
    );
    assert_eq!(daemon.json(&["policy", "status"])["warnings"], json!([]));
}

#[test]
fn run_waits_for_dates_and_fails_if_a_reservation_is_rejected() {
    let file = r#"cluster = [{ shape = "node=1/core=2" }]
        unavailable = [{ units = "0" }]
        jobs = [{ command = "true", at = "now+2s" }, { command = "true", at = "now+9s" }]"#;
    let report =
        Folder::new().write("j.toml", file).run(&["run", "j.toml", "--json"]).exits(1).json();
    assert_eq!(column(&report["jobs"], "state"), "succeeded cancelled");
    assert_eq!(column(&report["jobs"], "units"), "1 null");
}

#[test]
fn a_replay_keeps_dates_and_outages_and_runs_a_rejected_reservation_without_its_date() {
    let jobs = [
        past_job(1, "core=2", 0, 10, json!({"at": 50})),
        past_job(2, "core=2", 1, 10, json!({"at": 55})),
        past_job(3, "core=2", 2, 30, json!({})),
    ];
    let (figures, runs) =
        replay(&jobs, &format!("unavailable = [{{ units = \"0\", until = 20 }}]\n{TWO_CORES}"));
    assert_eq!((&figures["reservations_rejected"], &*runs), (&json!(1), "50+10 20+10 60+30"));
}

/// A queue whose policy fails, and a lower one.
fn failing(hook: &str, misdeed: &str, on_failure: &str) -> Value {
    let policy = json!({hook: {"use": rogue(), "misdeed": misdeed}, "on_failure": on_failure});
    let job = |id: u64, queue: &str| json!({"id": id, "queue": queue, "request": "core=1", "walltime": 10});
    json!({
        "cluster": [{"shape": "node=1/core=1"}],
        "queues": {"bad": {"priority": 2, "policy": policy}, "low": {"priority": 1}},
        "jobs": [job(1, "low"), job(2, "bad"), job(3, "bad")],
    })
}

const MISDEEDS: [(&str, &str); 4] =
    [("order", "trap"), ("order", "error"), ("place", "trap"), ("order", "loop")];

/// OAR stops the queue too. But it launches what was saved before the failure, and waits for good
/// on a scheduler that hangs.
#[test]
fn a_failed_policy_can_stop_its_queue_and_lower_ones_go_on() {
    for (hook, misdeed) in MISDEEDS {
        let stopped = plan(&failing(hook, misdeed, "pause"), &[]);
        assert_eq!(outline(&stopped), "1@0:0, 2 paused, 3 paused", "{misdeed}");
        let replaced = plan(&failing(hook, misdeed, "fallback"), &[]);
        assert_eq!(outline(&replaced), "1@20:0, 2@0:0, 3@10:0", "{misdeed}");
    }
}

#[test]
fn a_queue_that_its_policy_stopped_stays_so_until_it_is_restarted() {
    let mut scenario = failing("order", "trap", "pause");
    scenario["queues"]["bad"]["policy"]["order"]["until"] = json!(1);
    scenario["expect"] = json!([{"fault": "trap"}]);
    scenario["steps"] = json!([
        {"at": 100, "expect": [{"job": 1, "state": "succeeded"}, {"job": 2, "reason": "paused"}]},
        {"at": 200, "policy": {"order": {"use": "fifo"}}, "expect": [{"job": 2, "start": 200}]},
    ]);
    Folder::new().write("s.json", scenario.to_string()).run(&["test", "s.json"]).exits(0);
}

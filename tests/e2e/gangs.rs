//! Gangs: in scenarios and replays, and with real processes.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, shell};
use crate::support::{Folder, column, eventually, outline, plan, rogue, scenarios_pass, workspace};

const TELL_RANK: &str = "echo $SLOTWISE_GANG_ID $SLOTWISE_RANK/$SLOTWISE_GROUP_SIZE >> ranks";

fn ranks(daemon: &Daemon) -> String {
    let mut lines: Vec<String> = daemon.read("ranks").lines().map(String::from).collect();
    lines.sort();
    lines.join(", ")
}

fn gang_summary(daemon: &Daemon) -> Value {
    let summaries = || -> Vec<Value> {
        let log = daemon.read("daemon.log");
        let all =
            log.lines().filter_map(|it| serde_json::from_str(it.split_once("summary ")?.1).ok());
        all.filter(|summary: &Value| summary["gang"].is_u64()).collect()
    };
    eventually("the gang's summary is logged", || !summaries().is_empty());
    assert_eq!(summaries().len(), 1);
    summaries().remove(0)
}

#[test]
fn the_scenarios_pass() {
    scenarios_pass("gangs");
}

#[test]
fn the_example_runs() {
    let folder = Folder::new();
    folder.run(&["run", &workspace("examples/gang.toml"), "--output", "out"]).exits(0);
    assert_eq!(folder.read("out/sum"), "45150\n");
}

#[test]
fn a_hard_timeout_fails_a_run() {
    let file = "cluster = [{ shape = \"core=2\" }]\nunavailable = [{ units = \"1\" }]\n\
                [[jobs]]\ncommand = \"touch ran\"\n\
                gang = { timeout = 1, hard = true }\ngroups = [{ name = \"w\", count = 2 }]";
    let folder = Folder::new();
    let report = folder.write("f.toml", file).run(&["run", "f.toml", "--json"]).exits(1).json();
    assert_eq!(column(&report["jobs"], "state"), "failed failed");
    assert!(!folder.path("ran").exists());
}

#[test]
fn a_replay_counts_the_tasks_and_not_the_placeholders() {
    let scenario = workspace("tests/scenarios/gangs/together.toml");
    let figures = Folder::new().run(&["simulate", &scenario, "--json"]).exits(0).json();
    assert_eq!([&figures["jobs"], &figures["total_wait"]], [4, 150]);
}

#[test]
fn a_place_policy_is_not_given_the_tasks_of_a_gang_that_gathers() {
    let gang = json!({
        "id": 1, "gang": {}, "request": "core=1", "walltime": 10, "groups": [{"name": "w", "count": 2}],
    });
    let policy = json!({"place": {"use": rogue(), "misdeed": "book-job-one"}});
    let plan =
        plan(&json!({"cluster": [{"shape": "core=4"}], "policy": policy, "jobs": [gang]}), &[]);
    assert_eq!(column(&plan["faults"], "cause"), "bad-answer");
    assert_eq!(outline(&plan), "1 gathering, 2 gathering, 3@0:0, 4@0:1");
}

#[test]
fn a_half_placed_gang_survives_a_restart_and_is_summed_up() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.submit(&[], &UNTIL_GO);
    assert_eq!(daemon.submit(&["--gang", "2"], &shell(TELL_RANK)), "2");
    daemon.reaches("running waiting waiting running waiting");
    daemon.stop_with(Signal::SIGKILL);
    std::thread::sleep(std::time::Duration::from_secs(1));
    daemon.start();
    let reason = &daemon.explained("2", "gathering")["reason"];
    assert_eq!(reason, "waits for its gang, which holds 1 of 2 placeholders");

    daemon.write("go", "").run(&["wait", "2"]).exits(0);
    assert_eq!(ranks(&daemon), "2 0/2, 2 1/2");
    let (summary, jobs) = (gang_summary(&daemon), daemon.json(&["jobs", "--all"]));
    assert_eq!(jobs[3]["reason"], "was replaced by job 2");
    let held = |job: &Value| job["ended"].as_u64().unwrap() - job["started"].as_u64().unwrap();
    assert_eq!(summary["placeholder"][""]["core"], held(&jobs[3]) + held(&jobs[4]));
    assert_eq!(
        [&summary["state"], &summary["started"]],
        [&json!("succeeded"), &jobs[1]["started"]]
    );
    assert_eq!(daemon.json(&["usage"])[0]["placeholder"], summary["placeholder"][""]["core"]);
}

#[test]
fn the_timeout_runs_on_while_the_daemon_is_down() {
    let config = "cluster = [{ shape = 'core=3' }]\nunavailable = [{ units = '2' }]";
    let mut daemon = Daemon::with(config);
    daemon.submit(&["--gang", "3", "--gang-timeout", "3", "--gang-hard"], &shell(TELL_RANK));
    eventually("placeholders are held", || {
        !daemon.states().starts_with("waiting waiting waiting w")
    });
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.run(&["wait", "1"]).exits(1);
    assert_eq!((daemon.states(), ranks(&daemon)), (["failed"; 6].join(" "), String::new()));
    assert_eq!(gang_summary(&daemon)["state"], "failed");
    daemon.try_submit(&["--join", "1"], &["true"]).complains(1, "the gang has failed");
}

#[test]
fn tasks_join_one_by_one_through_the_api_and_the_command_line() {
    let daemon = Daemon::with(&format!("{TWO_CORES}[queues.pods]\n"));
    let groups = json!([{"name": "w", "count": 2}]);
    let gang = json!({"queue": "pods", "groups": groups, "gang": {"tasks_follow": true}});
    let (status, answer) = daemon.http("POST /v1/jobs", &gang.to_string());
    assert_eq!(status / 100, 2, "{answer}");
    daemon.reaches("running running");
    daemon.submit(&["--join", "1"], &shell(TELL_RANK));
    daemon.reaches("succeeded running succeeded");
    daemon.try_submit(&["--join", "1.x"], &["true"]).complains(1, "gang's groups, as ID.GROUP: w");
    daemon.try_submit(&["--join", "3"], &["true"]).complains(1, "no gang");
    daemon.try_submit(&["--join", "1", "-t", "2h"], &["true"]).complains(1, "walltime of 1h");
    daemon.submit(&["--join", "1.w"], &shell(TELL_RANK));
    daemon.reaches(&["succeeded"; 4].join(" "));
    assert_eq!(ranks(&daemon), "1 0/2, 1 1/2");
    assert_eq!(column(&daemon.json(&["jobs", "--all"]), "queue"), ["pods"; 4].join(" "));
    assert_eq!(gang_summary(&daemon)["gang"], 1);
}

#[test]
fn cancelling_a_gang_cancels_what_joined_it() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--gang", "2", "--tasks-follow"], &[]);
    daemon.submit(&["--join", "1"], &UNTIL_GO);
    daemon.reaches("succeeded running running");
    daemon.ok(&["cancel", "1"]);
    daemon.reaches("succeeded cancelled cancelled");
    assert_eq!(gang_summary(&daemon)["state"], "cancelled");
}

#[test]
fn a_daemon_refuses_what_its_queues_could_never_hold() {
    let queues = "[queues.lab]\nmax = { core = 1 }\n[queues.a]\nparent = \"lab\"\n";
    let daemon = Daemon::with(&format!("{TWO_CORES}{queues}"));
    for (flags, code, words) in [
        (&["-q", "a", "--gang", "2"][..], 1, "is a gang that exceeds max.core = 1"),
        (&["-q", "a", "-l", "core=2"], 1, "alone exceeds max.core = 1"),
        (&["-q", "lab"], 1, "has queues in it"),
        (&["--gang", "2", "--type", "besteffort"], 2, "a type that shares units"),
        (&["--gang", "2", "--gang-timeout", "0"], 2, "at least a second"),
        (&["--gang", "0"], 2, "needs a `count` from 1"),
    ] {
        daemon.try_submit(flags, &["true"]).complains(code, words);
    }
    assert_eq!(daemon.states(), "");
}

#[test]
fn a_guarantee_is_taken_back_from_a_placeholder_and_from_a_process() {
    let rules =
        "policy.eviction = { delay = 0, min_run = 0 }\nqueues.a.guaranteed = { core = 2 }\n";
    let daemon = Daemon::with(&format!("{rules}{TWO_CORES}"));
    daemon.submit(&[], &UNTIL_GO);
    daemon.submit(&["--gang", "1", "--tasks-follow"], &[]);
    daemon.reaches("running running");
    daemon.submit(&["-q", "a", "-l", "core=2"], &["true"]);
    daemon.reaches("preempted succeeded succeeded");
    assert_eq!(column(&daemon.json(&["jobs", "--all"]), "evicted_by"), "3 3 null");
}

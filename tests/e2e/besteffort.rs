//! Jobs that give way, and jobs that share units, with real processes and in replays.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, shell};
use crate::support::{Folder, column, eventually, outline, past_job, replay, scenarios_pass};

/// Notes each start and each USR2 in `story`, and runs until `go` exists.
const CHECKPOINTS: &str = "trap 'echo saved >> story' USR2; echo started >> story; \
    until test -e go -o ! -e config.toml; do sleep 0.05; done";

#[track_caller]
fn told(daemon: &Daemon, story: &str) {
    eventually(story, || daemon.read("story").replace('\n', " ").trim() == story);
}

#[test]
fn each_rule_of_eviction_holds() {
    scenarios_pass("besteffort");
}

#[test]
fn a_victim_is_signalled_then_stopped_and_runs_again_if_idempotent() {
    let daemon = Daemon::with(TWO_CORES);
    let flags = ["--type=besteffort", "--type=idempotent", "--checkpoint=2"];
    daemon.submit(&flags, &shell(CHECKPOINTS));
    daemon.submit(&["--type=besteffort"], &UNTIL_GO);
    told(&daemon, "started");
    daemon.reaches("running running");
    daemon.submit(&["-l", "core=2"], &shell("echo other >> story"));
    told(&daemon, "started saved other started");
    daemon.reaches("running preempted succeeded");
    let jobs = daemon.json(&["jobs", "--all"]);
    assert_eq!([column(&jobs, "attempts"), column(&jobs, "evicted_by")], ["2 1 1", "3 3 null"]);
    assert_eq!(jobs[1]["reason"], "was evicted for job 3");
}

#[test]
fn an_eviction_outlives_the_daemon_and_is_in_its_capture() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--type=besteffort", "--checkpoint=10m"], &shell(CHECKPOINTS));
    told(&daemon, "started");
    daemon.submit(&["-l", "core=2"], &["true"]);
    told(&daemon, "started saved");
    let before = daemon.run(&["capture"]).json()["jobs"].clone();
    assert_eq!(before[0]["evicted"]["by"], 2);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();

    assert_eq!(daemon.explained("2", "evicting")["waits_for"], json!([1]));
    assert_eq!(daemon.json(&["explain", "1"])["reason"], "is being evicted for job 2");
    let capture = daemon.run(&["capture"]);
    assert_eq!(capture.json()["jobs"], before);
    let plan = daemon.write("now.json", capture.stdout).run(&["plan", "now.json", "--json"]).json();
    assert_eq!(plan["evictions"], json!([]), "{}", outline(&plan));
    daemon.write("go", "");
    daemon.reaches("preempted succeeded");
    told(&daemon, "started saved");
}

#[test]
fn a_victim_that_is_cancelled_does_not_run_again() {
    let daemon = Daemon::with(TWO_CORES);
    let flags = ["--type=besteffort", "--type=idempotent", "--checkpoint=10m"];
    daemon.submit(&flags, &shell(CHECKPOINTS));
    told(&daemon, "started");
    daemon.submit(&["-l", "core=2"], &["true"]);
    told(&daemon, "started saved");
    daemon.ok(&["cancel", "1"]);
    daemon.reaches("cancelled succeeded");
}

#[test]
fn a_queue_makes_its_jobs_besteffort_and_so_never_reservations() {
    let queues = "queues.spare.types.besteffort = \"\"\n";
    let daemon = Daemon::with(&format!("{queues}{TWO_CORES}"));
    daemon.try_submit(&["-q", "spare", "--at=now+1h"], &["true"]).complains(2, "cannot be both");
    daemon.submit(&["-q", "spare"], &UNTIL_GO);
    daemon.reaches("running");
    daemon.submit(&["-l", "core=2"], &["true"]);
    daemon.reaches("preempted succeeded");
}

#[test]
fn jobs_that_share_units_outlive_the_daemon() {
    for (holder, guest) in [
        ("--type=container=c", "--type=inner=c"),
        ("--type=placeholder=p", "--type=allow=p"),
        ("--type=timesharing=user,*", "--type=timesharing=*,*"),
    ] {
        let mut daemon = Daemon::with(TWO_CORES);
        daemon.submit(&["-l", "core=2", "-t", "2h", holder], &UNTIL_GO);
        daemon.submit(&[], &["true"]);
        daemon.submit(&[guest], &UNTIL_GO);
        daemon.reaches("running waiting running");
        daemon.stop_with(Signal::SIGKILL);
        daemon.start();
        daemon.submit(&[guest], &["true"]);
        daemon.reaches("running waiting running succeeded");
        assert_eq!(daemon.json(&["nodes"])[0]["used"]["core"], 2);
        daemon.ok(&["cancel", "3"]);
        daemon.write("go", "");
        eventually("the other job has run", || daemon.states().starts_with("succeeded succeeded"));
    }
}

#[test]
fn inner_jobs_go_with_their_container() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["-t", "2h", "--type=container"], &UNTIL_GO);
    daemon.submit(&["--type=inner=1", "--array=1-2", "-t", "10m"], &UNTIL_GO);
    daemon.reaches("running running waiting");
    daemon.ok(&["cancel", "1"]);
    daemon.reaches("cancelled preempted waiting");
    daemon.explained("3", "no-container");
    assert!(daemon.ok(&["jobs", "--all"]).contains("was evicted as its container ended"));
}

#[test]
fn run_evicts_and_shares_too() {
    let file = r#"cluster = [{ shape = "node=1/core=2" }]
        [[jobs]]
        command = "until test -e story; do sleep 0.05; done"
        [[jobs]]
        command = "echo other >> story"
        request = "core=2"
        after = [1]
        [[jobs]]
        command = "test -e story && exit; trap 'echo saved >> story; exit' USR1; : > story; while :; do sleep 0.05; done"
        types = { besteffort = "", idempotent = "" }
        walltime = "30m"
        checkpoint = "10m"
        signal = "USR1"
        [[jobs]]
        command = "until test -e inside; do sleep 0.05; done; sleep 1"
        types.container = "c"
        walltime = "2h"
        after = [2]
        [[jobs]]
        command = "touch inside"
        types.inner = "c""#;
    let folder = Folder::new();
    let report = folder.write("j.toml", file).run(&["run", "j.toml", "--json"]).exits(0).json();
    assert_eq!(column(&report["jobs"], "attempts"), "1 1 2 1 1");
    assert_eq!(folder.read("story"), "saved\nother\n");
}

#[test]
fn a_replay_evicts_after_the_checkpoint_delay_and_runs_idempotent_jobs_again() {
    let jobs = [
        past_job(1, "core=1", 0, 100, json!({"types": {"besteffort": ""}, "checkpoint": 5})),
        past_job(2, "core=1", 0, 100, json!({"queue": "spare", "types": {"idempotent": ""}})),
        past_job(3, "core=2", 10, 20, json!({})),
    ];
    let (figures, runs) =
        replay(&jobs, &format!("queues.spare.types.besteffort = \"\"\n{TWO_CORES}"));
    assert_eq!((&figures["evictions"], &*runs), (&json!(2), "0+15 35+100 15+20"));
}

#[test]
fn a_replay_keeps_inner_jobs_in_their_container() {
    let jobs = [
        past_job(7, "core=2", 0, 100, json!({"types": {"container": ""}})),
        past_job(8, "core=1", 0, 100, json!({})),
        past_job(9, "core=2", 10, 50, json!({"types": {"inner": "7"}})),
    ];
    let (figures, runs) = replay(&jobs, TWO_CORES);
    assert_eq!((&figures["utilisation"], &*runs), (&json!(0.5), "0+100 100+100 10+50"));
}

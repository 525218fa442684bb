//! What can run does, what never could is refused, and whatever was stored opens again.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::Signal;

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO};
use crate::support::{Folder, eventually, list, scenarios_pass, settles};

fn nodes(count: u32) -> String {
    format!("[[cluster]]\nshape = \"node={count}/core=1\"\n")
}

fn reshape(daemon: &Daemon, count: u32) {
    daemon.replace("config.toml", nodes(count));
    eventually("the cluster changes", || list(&daemon.json(&["nodes"])).len() == count as usize);
}

fn units_of(daemon: &Daemon, job: &str) -> String {
    daemon.json(&["explain", job])["units"].as_str().unwrap().into()
}

#[test]
fn the_scenarios_of_queue_depth_pass() {
    scenarios_pass("depth");
}

#[test]
fn a_job_that_alone_exceeds_its_quota_is_refused() {
    let config = format!("quotas = [{{ user = \"/\", max_units = 1 }}]\n{TWO_CORES}");
    let daemon = Daemon::with(&config);
    daemon.try_submit(&["-l", "core=2"], &["true"]).complains(1, "alone exceeds max_units = 1");
    daemon.ok(&["wait", &daemon.submit(&["-l", "core=2", "-l", "core=1"], &["true"])]);

    let jobs = format!("{config}[[jobs]]\ncommand = \"true\"\nrequest = \"core=2\"");
    Folder::new().write("f.toml", jobs).run(&["run", "f.toml"]).complains(2, "alone exceeds");
}

#[test]
fn wait_says_what_is_blocked_and_goes_on_waiting() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&[], &["test", "-e", "mended"]);
    daemon.submit(&["--after", "1"], &["true"]);
    daemon.submit(&["--after", "2"], &["true"]);
    daemon.reaches("failed waiting waiting");
    let mut wait = daemon.command(&["wait", "3"]).stderr(Stdio::piped()).spawn().unwrap();
    let said = BufReader::new(wait.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert_eq!(
        said,
        "job 3 is blocked: it waits for job 2, which depends on job 1 (after-success), which failed"
    );
    daemon.write("mended", "");
    daemon.ok(&["retry", "1"]);
    assert!(wait.wait().unwrap().success());
}

#[test]
fn a_reason_calls_a_task_what_commands_do() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--array", "7-8"], &["sh", "-c", "test $SLOTWISE_TASK = 7"]);
    daemon.submit(&["--array", "5-5", "--after", "1.8"], &["true"]);
    daemon.reaches("succeeded failed waiting");
    let reason = "depends on job 1.8 (after-success), which failed";
    eventually("the list says so", || list(&daemon.json(&["jobs"]))[0]["reason"] == reason);
    assert_eq!(daemon.json(&["explain", "3"])["reason"], reason);
    let expected = format!(r#"{{"count":1,"jobs":[{{"id":3,"name":"3.5","reason":"{reason}"}}]}}"#);
    assert_eq!(daemon.http("POST /v1/wait/blocked", "{}"), (200, expected));
}

#[test]
fn a_job_that_only_waits_its_turn_is_not_blocked() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["-l", "core=2"], &UNTIL_GO);
    daemon.submit(&["--after-failure", "1"], &["true"]);
    daemon.submit(&[], &["true"]);
    daemon.submit(&["--hold"], &["true"]);
    let (status, answer) = daemon.http("POST /v1/wait/blocked", "{}");
    let expected =
        r#"{"count":1,"jobs":[{"id":4,"name":"4","reason":"is held until it is released"}]}"#;
    assert_eq!((status, answer.as_str()), (200, expected));
}

#[test]
fn the_state_opens_with_a_reservation_on_the_units_of_a_job_that_is_leaving() {
    let mut daemon = Daemon::with(&format!(
        "queues = {{ a = {{}}, b.guaranteed.core = 2 }}\n\
         policy.eviction = {{ grace = 600, delay = 0, min_run = 0 }}\n{TWO_CORES}"
    ));
    daemon.submit(&["-q", "a", "-l", "core=2"], &UNTIL_GO);
    daemon.reaches("running");
    daemon.explained(&daemon.submit(&["-q", "b", "-t", "1m"], &["true"]), "evicting");
    daemon.submit(&["-q", "b", "-t", "1m", "--at", "now+30m"], &["true"]);
    daemon.write("capture.json", daemon.ok(&["capture"])).run(&["plan", "capture.json"]).exits(0);
    daemon.stop_with(Signal::SIGTERM);
    daemon.start();
    daemon.reaches("running waiting reserved");
}

#[test]
fn the_state_opens_after_a_node_has_left_and_come_back() {
    let mut daemon = Daemon::with(&nodes(2));
    daemon.submit(&["-l", "node=2"], &UNTIL_GO);
    daemon.reaches("running");
    reshape(&daemon, 1);
    reshape(&daemon, 2);
    daemon.submit(&[], &UNTIL_GO);
    daemon.reaches("running running");
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.submit(&[], &["true"]);
    daemon.write("go", "");
    daemon.reaches("succeeded succeeded succeeded");
}

#[test]
fn a_reservation_whose_node_leaves_gets_another_or_does_not_start() {
    let daemon = Daemon::with(&nodes(3));
    daemon.submit(&[], &UNTIL_GO);
    daemon.submit(&[], &UNTIL_GO);
    daemon.reaches("running running");
    let job = daemon.submit(&["-t", "10m", "--at", "now+30m"], &["true"]);
    assert_eq!(units_of(&daemon, &job), "2");
    reshape(&daemon, 2);
    daemon.ok(&["cancel", "2"]);
    settles("the reservation moves", "1", || units_of(&daemon, &job));

    let job = daemon.submit(&["-t", "2s", "--at", "now+5s"], &["touch", "ran"]);
    reshape(&daemon, 1);
    daemon.run(&["wait", &job]).exits(1);
    assert!(!daemon.path("ran").exists());
}

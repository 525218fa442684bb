//! The daemon, `run`, replays and tests agree on a job's life, and can play a live queue forward.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO};
use crate::support::{Folder, eventually, list, scenarios_pass, settles};

const LIMITS: &str = "policy.admit = { use = \"limits\", max_walltime = 100 }\n";

/// One job runs for 100 minutes at most, and those behind it ask for 300, 200 and 10.
fn longest_first(config: &str) -> Daemon {
    let daemon = Daemon::with(&format!("{config}\n{TWO_CORES}"));
    daemon.submit(&["-l", "core=2", "--walltime", "100m"], &UNTIL_GO);
    daemon.reaches("running");
    for walltime in ["300m", "200m", "10m"] {
        daemon.submit(&["-l", "core=2", "--walltime", walltime], &["true"]);
    }
    daemon
}

fn counts(comparison: &Value) -> String {
    ["earlier", "later", "same", "beyond"].map(|key| comparison[key].to_string()).join(" ")
}

#[test]
fn the_scenarios_pass() {
    scenarios_pass("lifecycle");
}

#[test]
fn a_scenario_cannot_submit_what_the_daemon_calls_malformed() {
    let label = "x".repeat(17_000);
    let job = json!({"id": 1, "request": "core=1", "walltime": 9, "labels": {"a": label}});
    let step = json!({"submit": [job], "expect": [{"job": 1, "state": "running"}]});
    let scenario = json!({"cluster": [{"shape": "node=1/core=1"}], "steps": [step]});
    let folder = Folder::new();
    let played = folder.write("s.json", scenario.to_string()).run(&["simulate", "s.json"]);
    played.complains(2, "job 1: labels have at most 16 KiB");
}

#[test]
fn run_puts_its_jobs_to_the_admit_policy() {
    let file =
        format!("{LIMITS}[[jobs]]\nname = \"long\"\ncommand = \"touch ran\"\nwalltime = 101");
    let folder = Folder::new();
    folder.write("f.toml", file).run(&["run", "f.toml"]).complains(2, "job 1 (long): ");
    assert!(!folder.path("ran").exists());
}

#[test]
fn a_log_and_a_scenario_agree_on_a_job_that_ends_within_its_grace() {
    let scenario = r#"
        cluster = [{ shape = "node=1" }]
        policy.eviction.grace = 50
        jobs = [
            { id = 1, request = "node=1", walltime = 1000, runtime = 100, types = { besteffort = "", idempotent = "" } },
            { id = 2, submitted = 80, request = "node=1", walltime = 10, runtime = 10 },
        ]"#;
    let log = "; MaxProcs: 1\n1 0 0 100 1 -1 -1 1 1000 -1 1 1 -1 -1 2 -1 -1 -1\n2 80 0 10 1 -1 -1 1 10 -1 1 1 -1 -1 1 -1 -1 -1\n";
    let config =
        "policy.eviction.grace = 50\nqueues.2.types = { besteffort = \"\", idempotent = \"\" }";
    let folder = Folder::new();
    folder.write("s.toml", scenario).write("l.swf", log).write("c.toml", config);
    for workload in [&["s.toml"][..], &["l.swf", "--config", "c.toml"]] {
        let got = folder.run(&[&["simulate", "--json"], workload].concat()).exits(0).json();
        // It was told to go, so it runs again at 110. The other job waits from 80 to 100.
        assert_eq!(
            (&got["total_wait"], &got["evictions"]),
            (&json!(130), &json!(1)),
            "{workload:?}"
        );
    }
}

#[test]
fn try_sees_a_reversed_queue_whatever_the_place_policy_books() {
    for place in ["easy", "conservative"] {
        let daemon = longest_first(&format!("policy.place = \"{place}\""));
        let comparison = daemon.json(&["policy", "try", "--order", "sjf"]);
        assert_eq!(counts(&comparison), "2 1 0 0", "{place}");
        let shifts = list(&comparison["moves"]).iter().map(|moved| {
            (moved["candidate_start"].as_i64().unwrap() - moved["start"].as_i64().unwrap()) / 60
        });
        assert_eq!(Vec::from_iter(shifts), [-500, -290, 210]);
        assert!(comparison["horizon"].is_null());
    }
}

#[test]
fn the_shadow_sees_it_too() {
    let daemon = longest_first("policy.place = \"easy\"\nshadow.order = \"sjf\"");
    settles("the shadow", "2 1 0 0", || counts(&daemon.json(&["policy", "status"])["shadow"]));
}

#[test]
fn try_says_what_lies_beyond_its_bound() {
    let daemon = Daemon::with(&format!("policy.place = \"easy\"\n{TWO_CORES}"));
    daemon.submit(&["-l", "core=2"], &UNTIL_GO);
    daemon.reaches("running");
    daemon.submit(&["-l", "core=2", "--array", "1-12000"], &["true"]);
    let comparison = daemon.json(&["policy", "try", "--order", "sjf"]);
    let count = |key: &str| comparison[key].as_u64().unwrap();
    assert!(count("beyond") >= 1900 && count("same") >= 1, "{}", counts(&comparison));
    assert_eq!(count("beyond") + count("same"), 12_000);
    assert!(count("horizon") > count("at"));
    daemon.ok(&["cancel", "2"]);
}

#[test]
fn a_job_that_is_not_booked_gets_an_estimated_start() {
    let daemon = longest_first("policy.place = \"easy\"");
    daemon.submit(&["--hold"], &["true"]);
    let job = |id: &str| daemon.json(&["explain", id]);
    let started = job("1")["started"].as_i64().unwrap();
    eventually("the last job has an estimate", || job("4")["estimated"] == true);
    let minutes = |id| job(id)["predicted_start"].as_i64().map(|start| (start - started) / 60);
    assert_eq!(["2", "3", "4", "5"].map(minutes), [Some(100), Some(400), Some(600), None]);
    assert_eq!(job("2")["estimated"], false);
    assert!(daemon.ok(&["explain", "4"]).contains("if every job runs for its walltime"));
}

#[test]
fn the_same_policies_move_nothing_however_early_the_play_stops() {
    let daemon = Daemon::with(&format!("policy.order = \"fairshare\"\n{TWO_CORES}"));
    daemon.submit(&["-l", "core=2"], &UNTIL_GO);
    daemon.reaches("running");
    // A year holds fewer than half of them.
    for project in ["a", "b", "c"] {
        daemon.submit(
            &["-l", "core=2", "-t", "100h", "--array", "1-80", "--project", project],
            &["true"],
        );
    }
    let comparison = daemon.json(&["policy", "try", "--order", "fairshare"]);
    assert_eq!(counts(&comparison), "0 0 240 0");
    assert!(comparison["horizon"].is_i64());
    assert!(daemon.ok(&["policy", "try"]).contains("later starts are as booked by then"));
}

#[test]
fn a_job_behind_one_with_no_real_limit_gets_no_estimate() {
    let daemon = Daemon::with(&format!("policy.place = \"easy\"\n{TWO_CORES}"));
    daemon.submit(&["-l", "core=2"], &UNTIL_GO);
    daemon.reaches("running");
    for walltime in ["1h", "20000h", "1h", "1h"] {
        daemon.submit(&["-l", "core=2", "-t", walltime], &["true"]);
    }
    daemon.explained("5", "passed-over");
    eventually("an earlier job has an estimate", || {
        daemon.json(&["explain", "3"])["estimated"] == true
    });
    assert!(daemon.json(&["explain", "5"])["predicted_start"].is_null());
}

#[test]
fn run_works_in_a_folder_whose_name_is_not_text() {
    let folder = Folder::new();
    let odd = folder.path("").join(OsStr::from_bytes(b"caf\xe9"));
    std::fs::create_dir(&odd).unwrap();
    folder.write("f.toml", "jobs = [{ command = 'touch ran' }]");
    let ran = folder.command(&["run", "../f.toml"]).current_dir(&odd).output().unwrap();
    assert!(ran.status.success() && odd.join("ran").exists(), "{ran:?}");
}

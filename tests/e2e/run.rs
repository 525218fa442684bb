//! Really running commands.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Finished, Folder, column, eventually, is_alive, workspace};

const RUN: [&str; 5] = ["run", "jobs.json", "--json", "--output=out", "--grace=1"];

fn folder_with(jobs: Value) -> Folder {
    let folder = Folder::new();
    folder.write(
        "jobs.json",
        json!({"cluster": [{"shape": "node=1/core=4"}], "jobs": jobs}).to_string(),
    );
    folder
}

#[test]
fn the_example_counts_the_primes_and_keeps_each_run_apart() {
    let folder = Folder::new();
    for run in ["pipeline-1", "pipeline-2"] {
        folder.run(&["run", &workspace("examples/pipeline.toml")]).exits(0);
        assert_eq!(folder.read(&format!("slotwise-output/{run}/5-total.out")), "25997 primes\n");
    }
}

#[test]
fn with_no_cluster_a_job_is_bound_to_a_core_of_this_machine() {
    let folder = Folder::new();
    folder.write("jobs.json", json!({"jobs": [{"command": "echo $SLOTWISE_CORES $GREETING; nproc >&2", "env": {"GREETING": "a  b"}}]}).to_string());
    folder
        .command(&RUN)
        .env_remove("OMP_NUM_THREADS")
        .output()
        .map(Finished::from)
        .unwrap()
        .exits(0);
    assert_eq!(folder.read("out/1.out"), "1 a b\n1\n");
}

#[test]
fn jobs_never_hold_more_cores_than_there_are() {
    let job = json!({"command": "mkdir lock && sleep 0.1 && rmdir lock", "request": "core=3"});
    folder_with(json!([job, job, job])).run(&RUN).exits(0);
}

#[test]
fn a_failure_cancels_what_it_blocks_and_releases_what_waits_for_it() {
    let folder = folder_with(json!([
        {"name": "grandchild", "command": "true", "after": ["child"]},
        {"name": "child", "command": "true", "after": ["broken"]},
        {"name": "broken", "command": "echo try; exit 3", "retries": 1},
        {"name": "alarm", "command": "true", "after": [{"job": "broken", "kind": "after-failure"}]},
        {"name": "../absent", "command": ["no-such-program", "$HOME"]},
    ]));
    let report = folder.run(&RUN).exits(1).json();
    assert_eq!(column(&report["jobs"], "state"), "cancelled cancelled failed succeeded failed");
    assert_eq!(column(&report["jobs"], "exit_code"), "null null 3 0 127");
    assert_eq!(
        report["jobs"][0]["reason"],
        "depends on job 2 (after-success), which was cancelled"
    );
    assert!(
        report["jobs"][4]["reason"]
            .as_str()
            .unwrap()
            .starts_with("`no-such-program` cannot be run")
    );
    assert_eq!(folder.read("out/3-broken.out"), "try\ntry\n");
    assert!(folder.path("out/5----absent.out").exists());
}

#[test]
fn a_handler_that_is_not_needed_is_no_failure() {
    let jobs = json!([{"command": "true"}, {"command": "true", "after": [{"job": 1, "kind": "after-failure"}]}]);
    assert_eq!(
        column(&folder_with(jobs).run(&RUN).exits(0).json()["jobs"], "state"),
        "succeeded cancelled"
    );
}

#[test]
fn a_job_that_any_signal_kills_has_failed() {
    let report = folder_with(json!([{"command": "kill -9 $$"}, {"command": "kill -34 $$"}]))
        .run(&RUN)
        .exits(1)
        .json();
    assert_eq!(column(&report["jobs"], "exit_code"), "137 162");
}

#[test]
fn after_start_runs_beside_its_upstream_job() {
    let folder = folder_with(json!([
        {"command": "until test -e done; do sleep 0.05; done", "walltime": 100},
        {"command": "touch done", "after": [{"job": 1, "kind": "after-start"}]},
    ]));
    folder.run(&RUN).exits(0);
}

#[test]
fn a_walltime_ends_the_whole_group_with_term_and_then_kill() {
    let folder = folder_with(json!([
        {"command": "trap 'echo saving; exit 0' TERM; sleep 600 & wait", "walltime": 2},
        {"command": "trap '' TERM; sleep 600 & echo $! > stubborn; wait", "walltime": 2},
        {"command": "sleep 600 & echo $! > stray"},
    ]));
    let report = folder.run(&RUN).exits(1).json();
    assert_eq!(column(&report["jobs"], "state"), "timed-out timed-out succeeded");
    assert_eq!(column(&report["jobs"], "exit_code"), "0 137 0");
    assert_eq!(folder.read("out/1.out"), "saving\n");
    eventually("nothing is left", || {
        !is_alive(&folder.read("stubborn")) && !is_alive(&folder.read("stray"))
    });
}

#[test]
fn an_interrupt_stops_the_children_and_cancels_the_rest() {
    let folder = folder_with(
        json!([{"command": "sleep 600 & echo $! > pid; wait", "retries": 5}, {"command": "true", "after": [1]}]),
    );
    let child = folder.command(&RUN).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("the job runs", || folder.read("pid").ends_with('\n'));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let report = Finished::from(child.wait_with_output().unwrap()).exits(1).json();
    assert_eq!(column(&report["jobs"], "state"), "cancelled cancelled");
    assert!(!is_alive(&folder.read("pid")));
}

#[test]
fn a_file_with_a_job_that_could_never_run_runs_nothing() {
    let mistakes = [
        (
            json!({"name": "big", "command": "true", "request": "core=5"}),
            "job 2 (big) asks for 5 of `core`; the cluster has 4",
        ),
        (json!({"command": "true", "after": ["frist"]}), "did you mean `first`?"),
        (json!({"command": "true", "after": [2]}), "cycle"),
        (
            json!({"command": "true", "after": [{"job": 1, "kind": "afterok"}]}),
            "the kinds of dependency are",
        ),
        (json!({"name": "idle"}), "job 2 (idle): needs a `command`"),
    ];
    for (job, words) in mistakes {
        let folder = folder_with(json!([{"name": "first", "command": "touch ran"}, job]));
        folder.run(&RUN).complains(2, words);
        assert!(!folder.path("ran").exists());
    }
}

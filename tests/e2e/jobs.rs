//! A job's life in the daemon.

use std::process::Stdio;

use serde_json::json;

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, shell};
use crate::support::{Finished, column, eventually, rogue, workspace};

#[test]
fn with_no_configuration_it_serves_this_machine() {
    let mut daemon = Daemon::stopped("");
    daemon.start_as(daemon.command(&["serve"]));
    std::fs::create_dir(daemon.path("work")).unwrap();
    let id = daemon.submit(
        &["-e", "GREETING=a b", "-C", "work"],
        &shell("echo $GREETING $SLOTWISE_JOB_ID ${PWD##*/}; exit 3"),
    );
    daemon.run(&["wait", &id]).complains(1, "1 failed");
    assert_eq!(daemon.ok(&["logs", &id]), "a b 1 work");
    assert_eq!(column(&daemon.json(&["jobs", "--all"]), "exit_code"), "3");
    assert_eq!(daemon.json(&["jobs"]), json!([]));
    assert!(daemon.json(&["nodes"])[0]["total"]["core"].as_u64() >= Some(1));
}

#[test]
fn the_example_configuration_serves() {
    let daemon = Daemon::with(&std::fs::read_to_string(workspace("examples/daemon.toml")).unwrap());
    daemon.ok(&["wait", &daemon.submit(&["-q", "quick"], &["true"])]);
    assert_eq!(column(&daemon.json(&["jobs", "--all"]), "walltime"), "600");
}

#[test]
fn what_can_never_run_is_refused_at_once() {
    let daemon = Daemon::with(TWO_CORES);
    daemon
        .try_submit(&["-l", "core=3"], &["true"])
        .complains(1, "asks for 3 of `core`; the cluster has 2");
    daemon.try_submit(&["-l", "core"], &["true"]).complains(2, "is not a request");
    daemon.try_submit(&["-q", "defualt"], &["true"]).complains(1, "did you mean `default`?");
    daemon.try_submit(&["--after", "7"], &["true"]).complains(1, "there is no job 7");
    daemon.try_submit(&["--array", "9-1"], &["true"]).complains(2, "rising ranges");
    daemon.try_submit(&["-t", "0"], &["true"]).complains(2, "at least one second");
    assert_eq!(daemon.states(), "");
}

#[test]
fn explain_says_who_decided_and_what_a_job_waits_for() {
    let daemon = Daemon::with(&format!("{TWO_CORES}[policy]\norder = \"sjf\""));
    daemon.submit(&["-l", "core=2", "-t", "1000"], &UNTIL_GO);
    daemon.reaches("running");
    for walltime in ["200", "100"] {
        daemon.submit(&["-l", "core=2", "-t", walltime], &["true"]);
    }
    daemon.explained("3", "planned");
    let (job, started) =
        (daemon.explained("2", "planned"), daemon.json(&["jobs"])[0]["started"].as_i64().unwrap());
    assert_eq!(
        json!([job["rank"], job["ranked"], job["score"], job["waits_for"], job["predicted_start"]]),
        json!([2, 2, -200.0, [3, 1], started + 1100])
    );
    assert_eq!(job["decided_by"], json!({"order": "sjf", "place": "conservative"}));
    assert!(daemon.ok(&["explain", "2"]).contains("2 of 2, with a score of -200"));
}

#[test]
fn a_blocked_job_is_released_by_a_retry_or_under_another_policy_by_a_waiver() {
    let daemon = Daemon::with(TWO_CORES);
    let flaky = daemon.submit(&[], &shell("test -e fixed"));
    let broken = daemon.submit(&["--retries", "2"], &shell("echo try; false"));
    daemon.reaches("failed failed");
    assert_eq!(daemon.ok(&["logs", &broken]), "try\ntry\ntry");
    for job in [&flaky, &broken] {
        daemon.submit(&["--after", job], &["true"]);
    }
    assert_eq!(
        daemon.explained("3", "blocked")["reason"],
        "depends on job 1 (after-success), which failed"
    );
    daemon.write("fixed", "");
    daemon.ok(&["retry", &flaky]);
    daemon.ok(&["waive", &broken]);
    daemon.reaches("succeeded waived succeeded waiting");
    daemon.replace(
        "config.toml",
        format!("{TWO_CORES}[policy.depend]\nuse = \"standard\"\nonly_on_success = false"),
    );
    daemon.reaches("succeeded waived succeeded succeeded");
    daemon.run(&["waive", &flaky]).complains(1, "job 1 is succeeded");
}

#[test]
fn hold_release_cancel_and_the_walltime_each_do_their_part() {
    let daemon = Daemon::with(TWO_CORES);
    let held = daemon.submit(&["--hold"], &["true"]);
    let endless = daemon.submit(&["--retries", "9", "-l", "core=2"], &UNTIL_GO);
    let [queued, _] = [(); 2].map(|()| daemon.submit(&["-t", "1"], &UNTIL_GO));
    daemon.reaches("held running waiting waiting");
    daemon
        .run(&["hold", &endless, &queued])
        .complains(1, "job 2 is running; only a waiting job can be held");
    daemon.ok(&["cancel", &endless]);
    daemon.reaches("held cancelled held timed-out");
    daemon.ok(&["release", &held]);
    daemon.ok(&["cancel", &queued]);
    daemon.reaches("succeeded cancelled cancelled timed-out");
}

#[test]
fn an_array_is_one_id_for_many_tasks() {
    let daemon = Daemon::with(TWO_CORES);
    let array = daemon.submit(
        &["--array", "10-30:10"],
        &shell("echo $SLOTWISE_ARRAY_ID.$SLOTWISE_TASK; test $SLOTWISE_TASK != 20 -o -e fixed"),
    );
    let next = daemon.submit(&["--after", &array, "--array", "1-2"], &["true"]);
    daemon.run(&["wait", &array]).complains(1, "1 failed, 2 succeeded");
    daemon.explained(&next, "blocked");
    daemon.write("fixed", "");
    daemon.ok(&["retry", &array]);
    daemon.ok(&["wait", &next]);
    assert_eq!(daemon.ok(&["logs", &array]), "1.10\n1.20\n1.20\n1.30");
    assert_eq!(daemon.ok(&["logs", "1.10"]), "1.10");
    assert!(daemon.ok(&["jobs", "--all"]).contains("1.10-30"));
    daemon.run(&["logs", "1.11"]).complains(1, "there is no job 1.11");
}

#[test]
fn following_a_log_ends_with_the_job() {
    let daemon = Daemon::with(TWO_CORES);
    let id = daemon.submit(&[], &shell(&format!("echo first; {}; echo last", UNTIL_GO[3])));
    let follower =
        daemon.command(&["logs", "--follow", &id]).stdout(Stdio::piped()).spawn().unwrap();
    eventually("it has begun", || daemon.ok(&["logs", &id]) == "first");
    daemon.write("go", "");
    assert_eq!(
        Finished::from(follower.wait_with_output().unwrap()).exits(0).stdout,
        "first\nlast\n"
    );
}

#[test]
fn a_drained_node_finishes_its_jobs_and_takes_no_more() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&[], &UNTIL_GO);
    daemon.reaches("running");
    daemon.ok(&["drain", "node0", "--reason", "new fan"]);
    assert_eq!(column(&daemon.json(&["nodes"]), "state"), "draining");
    daemon.explained(&daemon.submit(&[], &["true"]), "unavailable");
    daemon.write("go", "");
    daemon.reaches("succeeded waiting");
    daemon.ok(&["resume", "node0"]);
    daemon.reaches("succeeded succeeded");
    daemon.run(&["drain", "node/1"]).complains(1, "there is no node `node/1`");
}

#[test]
fn the_queue_with_the_higher_priority_goes_first() {
    let daemon = Daemon::with(&format!("{TWO_CORES}[queues.urgent]\npriority = 1"));
    daemon.submit(&["-l", "core=2"], &UNTIL_GO);
    daemon.reaches("running");
    for queue in ["default", "urgent"] {
        daemon.submit(&["-l", "core=2", "-q", queue], &shell(&format!("echo {queue} >> order")));
    }
    daemon.write("go", "").run(&["wait"]).exits(0);
    assert_eq!(daemon.read("order"), "urgent\ndefault\n");
}

#[test]
fn the_limits_policy_refuses_with_its_reason() {
    let daemon = Daemon::with(&format!(
        "{TWO_CORES}[policy]\nadmit = {{ use = \"limits\", max_walltime = 3600, max_cores = 1, max_jobs_per_user = 3 }}"
    ));
    daemon
        .try_submit(&["-t", "2h"], &["true"])
        .complains(1, "allows at most 3600 seconds of walltime, not 7200");
    daemon.try_submit(&["-l", "node=1"], &["true"]).complains(1, "allows at most 1 cores, not 2");
    let array = daemon.submit(&["--hold", "--array", "1-3"], &["true"]);
    daemon.try_submit(&[], &["true"]).complains(1, "at most 3 live jobs for one user, not 4");
    daemon.ok(&["cancel", &array]);
    daemon.submit(&["--hold"], &["true"]);
    daemon.run(&["retry", &array]).complains(1, "at most 3 live jobs for one user, not 4");
}

#[test]
fn a_failed_or_careless_admit_policy_lets_nothing_in() {
    for (misdeed, words) in
        [("trap", "the submission was refused"), ("amend-too-large", "asks for 1000000 of `core`")]
    {
        let daemon = Daemon::with(&format!(
            "{TWO_CORES}[policy]\nadmit = {{ use = {:?}, misdeed = {misdeed:?} }}",
            rogue()
        ));
        daemon.try_submit(&[], &["true"]).complains(1, words);
        assert_eq!(daemon.states(), "");
    }
}

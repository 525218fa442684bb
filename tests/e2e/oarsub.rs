//! `submit` as users of OAR type it, dated drains, and groups of queues.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, shell};
use crate::support::{Folder, column, eventually, outline, plan};

const TWO_MODELS: &str = r#"cluster = [
    { shape = "node=2/socket=2/core=2", properties = { model = "old" } },
    { shape = "node=1/socket=2/core=2", properties = { model = "new" } },
]
"#;

fn shown(daemon: &Daemon, job: &str, keys: &[&str]) -> Value {
    let explanation = daemon.json(&["explain", job]);
    keys.iter().map(|&key| explanation[key].clone()).collect()
}

#[test]
fn a_request_reads_as_oarsub_reads_it() {
    let daemon = Daemon::with(TWO_MODELS);
    for (flags, expected) in [
        (&["-l", "/nodes=2/core=4,walltime=1:30"][..], json!(["node=2/core=4", 5400, "0-7"])),
        (&["-l", "walltime=2"], json!(["core=1", 7200, "0"])),
        (
            &["-l", "host=1/cpu=1+core=1", "-p", "model='new'", "-t", "90"],
            json!(["{model='new'}/node=1/socket=1+{model='new'}/core=1", 90, "8-10"]),
        ),
    ] {
        let job = daemon.submit(flags, &["true"]);
        daemon.ok(&["wait", &job]);
        assert_eq!(shown(&daemon, &job, &["request", "walltime", "units"]), expected);
    }
}

#[test]
fn mistakes_say_what_to_type() {
    let daemon = Daemon::with(TWO_CORES);
    for (flags, fix) in [
        (&["-t", "besteffort"][..], "write --type besteffort"),
        (&["-t", "60", "-l", "core=1,walltime=1"], "keep one"),
        (&["-p", "model="], "text in 'quotes'"),
        (&["--type", "inner"], "as in inner=work"),
        (&["--type", "besteffort,idempotent"], "each type on its own"),
        (&["--at", "tomorrow"], "now+1h"),
        (&["--checkpoint", "5", "--signal", "KILL"], "can catch"),
    ] {
        daemon.try_submit(flags, &["true"]).complains(2, fix);
    }
    daemon.try_submit(&["--type=bestefort"], &["true"]).complains(0, "did you mean `besteffort`");
    assert_eq!(daemon.json(&["jobs", "--all"])[0]["types"], json!({"bestefort": ""}));
}

#[test]
fn a_reservations_end_gives_the_walltime_unless_one_is_given() {
    let daemon = Daemon::with(TWO_CORES);
    let window = "2099-01-01T08:00:00Z, 2099-01-01T10:30:00Z";
    daemon.submit(&["--hold", "-r", window], &["true"]);
    assert_eq!(shown(&daemon, "1", &["at", "walltime"]), json!([4_070_937_600_u64, 9000]));
    daemon
        .try_submit(&["--hold", "-r", window, "-l", "core=1,walltime=1"], &["true"])
        .complains(0, "not the reservation's end");
    assert_eq!(shown(&daemon, "2", &["walltime"]), json!([3600]));
    daemon.try_submit(&["-r", "now+2h,now+1h"], &["true"]).complains(2, "after its start");
}

#[test]
fn anterior_waits_for_any_end_and_directory_is_the_folder() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&[], &["false"]);
    daemon.submit(&["-a", "1", "-d", "/", "-p", "", "-l", "/resource_id=2"], &["pwd"]);
    daemon.reaches("failed succeeded");
    assert_eq!(daemon.ok(&["logs", "2"]), "/");
    assert_eq!(shown(&daemon, "2", &["request"]), json!(["core=2"]));
    daemon.try_submit(&["--array", "3"], &["true"]).complains(0, "write --array 1-3");
}

#[test]
fn an_idempotent_job_that_exits_with_99_after_a_minute_runs_again() {
    let job = |id: u64, types: Value| json!({"id": id, "request": "core=1", "walltime": 900, "types": types});
    let mut jobs = [1, 2, 3, 4].map(|id| job(id, json!({"idempotent": ""}))).to_vec();
    jobs[3]["at"] = json!(0);
    jobs.push(job(5, json!({})));
    jobs.push(json!({"id": 6, "request": "core=1", "walltime": 900, "after": [2]}));
    let exit = |job: u64, code: i32| json!({"job": job, "code": code});
    let is = |job: u64, state: &str| json!({"job": job, "state": state});
    let scenario = json!({
        "cluster": [{"shape": "node=1/core=8"}],
        "jobs": jobs,
        "steps": [
            {"at": 60, "exit": [exit(1, 99)], "expect": [is(1, "failed")]},
            {"at": 61, "exit": [exit(2, 99), exit(3, 98), exit(4, 99), exit(5, 99)], "expect": [
                {"job": 2, "state": "running", "start": 61},
                is(3, "failed"), is(4, "failed"), is(5, "failed"), is(6, "waiting"),
            ]},
            {"at": 200, "exit": [exit(2, 99)], "expect": [{"job": 2, "state": "running", "start": 200}]},
            {"at": 210, "end": [2], "expect": [is(2, "succeeded"), is(6, "running")]},
        ],
    });
    Folder::new().write("s.json", scenario.to_string()).run(&["test", "s.json"]).exits(0);
}

#[test]
fn the_alternative_that_ends_first_runs_and_is_known_after_a_restart() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["-l", "core=1,walltime=4", "-l", "core=2,walltime=2"], &UNTIL_GO);
    daemon.reaches("running");
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    assert_eq!(
        shown(&daemon, "1", &["request", "walltime", "or"]),
        json!(["core=2", 7200, [{"request": "core=1", "walltime": 14_400}]])
    );
    assert_eq!(daemon.run(&["capture"]).json()["jobs"][0]["walltime"], 7200);
}

#[test]
fn every_alternative_meets_the_admit_policy() {
    let admit =
        "[policy.admit]\nuse = \"limits\"\nmax_cores = 1\nmax_walltime = 60\nclamp_walltime = true";
    let daemon = Daemon::with(&format!("{TWO_CORES}{admit}"));
    daemon.try_submit(&["-l", "core=1", "-l", "core=2"], &["true"]).complains(1, "at most 1 cores");
    daemon.submit(&["--hold", "-l", "walltime=0:0:30", "-l", "walltime=5"], &["true"]);
    assert_eq!(
        shown(&daemon, "1", &["walltime", "or"]),
        json!([30, [{"request": "core=1", "walltime": 60}]])
    );
}

#[test]
fn the_checkpoint_signal_comes_before_the_walltime() {
    let daemon = Daemon::with(TWO_CORES);
    let job = shell("trap 'echo saved; exit 0' USR1; while :; do sleep 0.05; done");
    daemon.submit(&["-t", "1h", "--checkpoint", "59m58s", "--signal", "sigusr1"], &job);
    daemon.reaches("succeeded");
    assert!(daemon.ok(&["logs", "1"]).ends_with("saved"));
}

#[test]
fn jobs_are_planned_around_dated_drains_which_outlive_the_daemon() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.ok(&["drain", "node0", "--from=now+1h", "--until=now+2h", "--reason=power"]);
    daemon.ok(&["drain", "node0", "--from=now+3h", "--until=now+4h", "--reason=cooling"]);
    daemon.run(&["drain", "node0", "--from=now+2h", "--until=now+1h"]).complains(2, "after `from`");
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    let node = &daemon.json(&["nodes"])[0];
    assert_eq!(
        (&node["state"], column(&node["outages"], "reason")),
        (&json!("idle"), "power cooling".into())
    );
    assert!(daemon.ok(&["nodes"]).contains("power from "));

    daemon.submit(&["-t", "90m"], &["true"]);
    daemon.submit(&["-t", "30m"], &["true"]);
    daemon.reaches("waiting succeeded");
    assert_eq!(daemon.explained("1", "planned")["predicted_start"], node["outages"][1]["until"]);
    daemon.ok(&["resume", "node0"]);
    daemon.reaches("succeeded succeeded");
}

#[test]
fn a_drain_ends_by_itself() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.ok(&["drain", "node0", "--until=now+3s"]);
    daemon.submit(&[], &["true"]);
    daemon.reaches("succeeded");
    assert_eq!(daemon.json(&["nodes"])[0]["outages"], json!([]));
}

#[test]
fn the_configuration_says_what_is_unavailable() {
    let config = |entry: &str| format!("unavailable = [{entry}]\n{TWO_CORES}");
    let daemon = Daemon::with(&config(
        r#"{ nodes = ["node0"], until = "2099-01-01 08:00+01:00", reason = "lent" }"#,
    ));
    daemon.submit(&[], &["true"]);
    assert_eq!(daemon.explained("1", "planned")["predicted_start"], 4_070_934_000_u64);
    let nodes = daemon.json(&["nodes"]);
    assert_eq!([column(&nodes, "state"), column(&nodes, "reason")], ["drained", "lent"]);
    daemon.replace("config.toml", config(r#"{ nodes = ["node9"] }"#));
    daemon.status_when("the edit is refused", |status| {
        status["last_error"].to_string().contains("no node `node9`")
    });
    daemon.replace("config.toml", config(r#"{ units = "0" }"#));
    daemon.reaches("succeeded");
    assert_eq!(column(&daemon.json(&["jobs", "--all"]), "units"), "1");
    assert_eq!(column(&daemon.json(&["nodes"]), "state"), "idle");
}

#[test]
fn queues_of_equal_priority_are_ordered_together_below_higher_ones() {
    let job = |id: u64, queue: &str, walltime: u32| json!({"id": id, "queue": queue, "request": "core=1", "walltime": walltime});
    let scenario = json!({
        "cluster": [{"shape": "node=1/core=1"}],
        "queues": {"a": {"priority": 2}, "b": {"priority": 2}, "admin": {"priority": 10}},
        "jobs": [job(1, "default", 1), job(2, "b", 30), job(3, "a", 20), job(4, "b", 10), job(5, "admin", 100)],
    });
    assert_eq!(outline(&plan(&scenario, &[])), "1@160:0, 2@100:0, 3@130:0, 4@150:0, 5@0:0");
    assert_eq!(
        outline(&plan(&scenario, &["--order=sjf"])),
        "1@160:0, 2@130:0, 3@110:0, 4@100:0, 5@0:0"
    );
}

#[test]
fn the_daemon_orders_queues_of_equal_priority_together() {
    let daemon = Daemon::with(&format!(
        "queues = {{ a.priority = 2, b.priority = 2, admin.priority = 10 }}\n{TWO_CORES}"
    ));
    daemon.ok(&["drain", "node0"]);
    for queue in ["default", "b", "a", "b", "admin"] {
        daemon.submit(&["-q", queue, "-l", "node=1"], &shell("echo $SLOTWISE_JOB_ID >> order"));
    }
    eventually("job 3 is the second of three", || {
        shown(&daemon, "3", &["rank", "ranked"]) == json!([2, 3])
    });
    daemon.ok(&["resume", "node0"]);
    daemon.ok(&["wait"]);
    assert_eq!(daemon.read("order"), "5\n2\n3\n4\n1\n");
}

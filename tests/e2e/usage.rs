//! The ledger, the policies that read it, and jobs that return nodes.

use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::daemon::{Daemon, UNTIL_GO, shell};
use crate::support::{
    Finished, Folder, column, eventually, list, outline, plan, try_plan, workspace,
};

const DAY: i64 = 86_400;

const TWO_KINDS: &str = r#"
accounting.instance_property = "model"
policy.order = "fairshare"
cluster = [
    { shape = "node=1/(core=2 + gpu=1)", properties = { model = "big" } },
    { shape = "node=1/core=2" },
]
"#;

/// One node, and a job of ten seconds for each user, in that order.
fn contest(users: &[&str], usage: Value) -> Value {
    let job = |(id, user)| json!({"id": id, "user": user, "request": "node=1", "walltime": 10});
    let jobs: Vec<_> = (1..).zip(users).map(job).collect();
    json!({"now": 100 * DAY, "cluster": [{"shape": "node=1"}], "jobs": jobs, "usage": usage,
           "policy": {"order": "fairshare"}})
}

/// The jobs, by their planned start.
fn order(scenario: &Value, flags: &[&str]) -> String {
    let plan = plan(scenario, flags);
    assert_eq!(plan["faults"], json!([]));
    let mut placements = list(&plan["placements"]).to_vec();
    placements.sort_by_key(|placement| placement["start"].as_i64());
    column(&placements.into(), "job")
}

fn test(scenario: &Value) -> Finished {
    Folder::new().write("s.json", scenario.to_string()).run(&["test", "s.json"])
}

#[test]
fn the_example_passes() {
    Folder::new().run(&["test", &workspace("examples/fairshare.toml")]).exits(0);
}

#[test]
fn the_lowest_karma_goes_first_and_ties_keep_their_order() {
    let usage =
        json!([{"user": "ada", "used": 9}, {"user": "bo", "preempted": 1, "placeholder": 1}]);
    let mut scenario = contest(&["ada", "bo", "di", "cy"], usage);
    assert_eq!(order(&scenario, &[]), "3 4 2 1");
    let by_karma = ["--order", "multifactor", "--set", "order.karma_weight=1"];
    assert_eq!(order(&scenario, &by_karma), "3 4 2 1");
    assert_eq!(order(&scenario, &by_karma[..2]), "1 2 3 4");
    scenario["policy"]["order"] = json!({"use": "fairshare", "user_targets": {"ada": 90}});
    assert_eq!(order(&scenario, &[]), "1 3 4 2");
}

#[test]
fn karma_ignores_what_the_cycle_plans_and_has_no_cap_on_a_users_jobs() {
    let users = [&["ada"][..], &["bo"; 40]].concat();
    let scenario = contest(&users, json!([{"user": "ada", "used": 2}, {"user": "bo", "used": 1}]));
    assert!(order(&scenario, &[]).ends_with(" 40 41 1"));
}

#[test]
fn karma_counts_thirty_days_of_the_groups_queues_even_those_where_nothing_waits() {
    let first = |queue: &str, days_ago: i64| {
        let entry = json!({"user": "ada", "queue": queue, "at": (100 - days_ago) * DAY, "used": 1});
        let mut scenario = contest(&["ada", "bo"], json!([entry]));
        scenario["queues"] = json!({"twin": {"priority": 0}, "high": {"priority": 1}});
        order(&scenario, &[])
    };
    assert_eq!([first("default", 30), first("twin", 0), first("unlisted", 0)], ["2 1"; 3]);
    assert_eq!([first("default", 31), first("high", 0)], ["1 2"; 2]);
}

#[test]
fn multifactor_reads_labels_and_takes_jobs_without_them() {
    let mut scenario = contest(&["ada"; 3], json!([]));
    scenario["policy"]["order"] = json!({"use": "multifactor", "qos_weight": 2, "nice_weight": 1});
    scenario["jobs"][1]["labels"] = json!({"nice": "50", "qos": "high"});
    scenario["jobs"][2]["labels"] = json!({"qos": "0.75"});
    assert_eq!(order(&scenario, &[]), "3 2 1");
}

#[test]
fn a_window_past_the_ledger_and_a_target_past_100_are_refused() {
    for name in ["fairshare", "multifactor"] {
        let mut scenario = contest(&["ada"], json!([]));
        scenario["policy"]["order"] = json!({"use": name, "window_days": 367});
        try_plan(&scenario, &[]).complains(2, "`window_days` must be a whole number from 0 to 366");
        scenario["policy"]["order"] = json!({"use": name, "project_targets": {"p": 101}});
        try_plan(&scenario, &[]).complains(2, "the target of `p` must be a percentage");
    }
}

#[test]
fn usage_from_the_future_is_refused() {
    let scenario = contest(&["ada"], json!([{"at": 101 * DAY, "used": 1}]));
    try_plan(&scenario, &[]).complains(2, "usage entry 1: `at` is after `now`");
}

#[test]
fn a_replay_under_fair_share_lets_the_light_user_pass() {
    let row = |id, user| format!("{id} 0 0 100 1 -1 -1 1 100 -1 1 {user} 1 1 1 1 -1 -1\n");
    let folder = Folder::new();
    folder.write("t.swf", format!("; MaxProcs: 1\n{}{}{}", row(1, 1), row(2, 1), row(3, 2)));
    folder.run(&["simulate", "t.swf", "--order", "fairshare", "--csv", "jobs.csv"]).exits(0);
    let csv = folder.read("jobs.csv");
    let starts: Vec<_> = csv.lines().skip(1).filter_map(|line| line.split(',').nth(8)).collect();
    assert_eq!(starts, ["0", "200", "100"]);
}

fn two_nodes(steps: Value) -> Value {
    json!({
        "cluster": [{"shape": "node=1/(core=2 + gpu=1)", "properties": {"instance_type": "big"}},
                    {"shape": "node=2/core=2"}],
        "jobs": [{"id": 1, "request": "node=2", "walltime": 100},
                 {"id": 2, "request": "node=2", "walltime": 500}],
        "steps": steps,
    })
}

#[test]
fn a_returned_node_is_free_at_once_and_the_job_keeps_the_rest_and_its_end() {
    test(&two_nodes(json!([
        {"at": 10, "shrink": [{"job": 1, "nodes": ["node1"]}], "expect": [
            {"job": 1, "state": "running", "nodes": ["node0"], "usage": 20},
            {"job": 2, "state": "running", "start": 10, "nodes": ["node1", "node2"], "usage": 0}]},
        {"at": 99, "expect": [{"job": 1, "state": "running"}]},
        {"at": 100, "shrink": [{"job": 2, "nodes": ["node2", "node1"]}], "expect": [
            {"job": 1, "state": "succeeded", "used": 320, "preempted": 0, "placeholder": 0},
            {"job": 2, "state": "cancelled", "used": 360},
            {"instance_type": "big", "level": "gpu", "used": 100},
            {"instance_type": "", "usage": 380}]},
    ])))
    .exits(0);
}

#[test]
fn placeholders_and_preempted_jobs_have_their_own_parts_and_an_inner_job_is_not_summed() {
    let job = |id, user, types| json!({"id": id, "user": user, "request": "node=1", "walltime": 100, "types": types});
    test(&json!({
        "cluster": [{"shape": "node=3/core=2"}],
        "jobs": [job(1, "ada", json!({"placeholder": "p"})), job(2, "bo", json!({"container": "c"})),
                 job(3, "bo", json!({"inner": "c"})), job(4, "cy", json!({"besteffort": ""}))],
        "steps": [
            {"at": 30, "submit": [job(5, "di", json!({}))]},
            {"at": 200, "expect": [
                {"user": "ada", "placeholder": 200, "used": 0},
                {"user": "bo", "usage": 200}, {"job": 3, "used": 200},
                {"user": "cy", "preempted": 60, "used": 0}]},
        ],
    }))
    .exits(0);
}

#[test]
fn a_step_that_cannot_shrink_says_why() {
    let cases = [
        (1, json!(["node2"]), "holds nothing of node `node2`"),
        (1, json!(["nodee1"]), "did you mean `node1`"),
        (1, json!([]), "return nothing"),
        (2, json!(["node0"]), "only a running job can be shrunk"),
    ];
    for (job, nodes, cause) in cases {
        let result = test(&two_nodes(json!([{"shrink": [{"job": job, "nodes": nodes}]}]))).exits(2);
        assert!((result.stdout + &result.stderr).contains(cause), "{cause}");
    }
}

#[test]
fn each_amount_of_an_expectation_can_fail() {
    for key in ["usage", "used", "preempted", "placeholder"] {
        test(&two_nodes(json!([{"at": 100, "expect": [{"level": "gpu", key: 1}]}]))).exits(1);
    }
}

/// Waits until the clock has moved on, so that whatever runs has something to be charged.
fn let_a_second_pass() {
    std::thread::sleep(std::time::Duration::from_millis(1100));
}

#[test]
fn the_daemon_charges_a_shrunk_job_once_across_restarts() {
    let mut daemon = Daemon::with(TWO_KINDS);
    daemon.submit(&["-l", "node=2", "-t", "1000", "--project", "=1+1"], &UNTIL_GO);
    daemon.submit(&["-l", "node=1"], &UNTIL_GO);
    daemon.reaches("running waiting");
    assert_eq!(daemon.json(&["usage"]), json!([]));
    daemon.run(&["shrink", "2", "node0"]).complains(1, "only a running job");
    daemon.run(&["shrink", "1", "node7"]).complains(1, "there is no node `node7`");
    let_a_second_pass();
    daemon.ok(&["shrink", "1", "node1"]);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.reaches("running running");
    assert_eq!(column(&daemon.json(&["jobs"]), "units"), "0-2 3-4");
    daemon.run(&["shrink", "1", "node1"]).complains(1, "holds nothing of node `node1`");
    let returned = daemon.json(&["usage", "--by", "job"]);
    assert_eq!(column(&returned, "asked"), "2000");

    daemon.ok(&["shrink", "1", "node0"]);
    daemon.reaches("cancelled running");
    daemon.run(&["shrink", "1", "node0"]).complains(1, "has ended");
    let (rows, job) = (daemon.json(&["usage", "--by", "job"]), &daemon.json(&["jobs", "1"])[0]);
    let seconds = job["ended"].as_u64().unwrap() - job["started"].as_u64().unwrap();
    assert_eq!(
        column(&rows, "instance_type") + "," + &column(&rows, "level"),
        " big big,core core gpu"
    );
    assert_eq!(column(&rows, "used"), format!("{} {} {seconds}", returned[0]["used"], 2 * seconds));

    let log = daemon.read("daemon.log");
    let summary: Value =
        serde_json::from_str(log.split_once("summary ").unwrap().1.lines().next().unwrap())
            .unwrap();
    assert_eq!(summary["used"]["big"], json!({"core": 2 * seconds, "gpu": seconds}));
    assert_eq!((&summary["started"], &summary["state"]), (&job["started"], &job["state"]));
    assert_eq!(
        daemon.ok(&["usage", "--by", "project", "--csv"]).lines().last().unwrap(),
        format!("'=1+1,big,gpu,{seconds},0,0,1000")
    );
    daemon.write("go", "");
}

#[test]
fn a_shrunk_jobs_processes_leave_the_cores_that_it_returned() {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let mut cpus = (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap());
    // With one processor, two cores are counted but not bound.
    let Some(second) = cpus.nth(1) else { return };
    let daemon = Daemon::with(r#"cluster = [{ shape = "node=2/core=1" }]"#);
    // The child is there before the shrink, so it cannot just inherit the new cores.
    let child = "touch began; until test -e go; do sleep 0.05; done; cat /proc/self/status >status";
    daemon.submit(&["-l", "node=2", "-t", "60"], &shell(&format!("({child}) & wait")));
    eventually("the child begins", || daemon.path("began").exists());
    daemon.ok(&["shrink", "1", "node0"]);
    // The keeper takes its orders in turn, so it has moved the first job when it starts this one.
    daemon.submit(&["-l", "node=1"], &["touch", "go"]);
    daemon.reaches("succeeded succeeded");
    let status = daemon.read("status");
    assert!(status.contains(&format!("Cpus_allowed_list:\t{second}\n")), "{status}");
}

#[test]
fn reports_are_filtered_and_cut_to_their_window() {
    let daemon = Daemon::with(TWO_KINDS);
    daemon.submit(&["-l", "core=2", "--project", "p"], &["sleep", "2"]);
    daemon.submit(&["--project", "q", "--retries", "1"], &["false"]);
    daemon.reaches("succeeded failed");
    let started = daemon.json(&["jobs", "1"])[0]["started"].as_i64().unwrap();
    let report = |flags: &[&str], key| column(&daemon.json(&[&["usage"], flags].concat()), key);
    assert_eq!(report(&["--by", "project", "--since", "1h"], "project"), "p q");
    assert_eq!(report(&["--by", "queue", "--job", "2"], "queue"), "default");
    assert_eq!(report(&["--job", "2"], "asked"), "7200");
    let [since, until] = [started + 1, started + 2].map(|time| format!("@{time}"));
    assert_eq!(report(&["--project", "p", "--since", &since, "--until", &until], "used"), "2");
    for nothing in [["--until", "2001-01-01"], ["--user", "no one"], ["--queue", "other"]] {
        assert_eq!(report(&nothing, "used"), "");
    }
    daemon.run(&["usage", "--since", &until, "--until", &since]).complains(2, "swap them");
    daemon.run(&["usage", "--since", "2026"]).complains(2, "write a date");
}

#[test]
fn a_capture_after_a_restart_replays_under_fair_share() {
    let mut daemon = Daemon::with(TWO_KINDS);
    daemon.submit(&["-l", "node=2", "-t", "100"], &["true"]);
    daemon.reaches("succeeded");
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.ok(&["drain", "node0", "node1"]);
    daemon.submit(&["-l", "node=2", "-t", "10"], &["true"]);
    let remarks = daemon.explained("2", "unavailable")["remarks"].to_string();
    assert!(remarks.contains("100% of what was asked for"), "{remarks}");

    let mut capture = daemon.run(&["capture"]).exits(0).json();
    let asked: u64 = list(&capture["usage"]).iter().filter_map(|day| day["asked"].as_u64()).sum();
    assert_eq!(asked, 500);
    let (now, mut rival) = (capture["now"].as_i64().unwrap(), capture["jobs"][0].clone());
    (rival["id"], rival["user"], capture["unavailable"]) = (json!(3), json!("rival"), json!([]));
    capture["jobs"].as_array_mut().unwrap().push(rival);
    assert_eq!(outline(&plan(&capture, &[])), format!("2@{}:0-4, 3@{now}:0-4", now + 10));
}

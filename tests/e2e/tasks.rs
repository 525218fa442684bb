//! Jobs made of groups of tasks, and the dependencies among them.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use slotwise_core::{Event, JobId, Scheduler};
use slotwise_formats::scenario::Scenario;
use slotwise_sandbox::{PolicyLoader, Sandbox};

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO};
use crate::support::{
    Folder, column, eventually, list, outline, past_job, plan, replay, scenarios_pass, try_plan,
    workspace,
};

#[test]
fn the_scenarios_pass() {
    scenarios_pass("tasks");
}

#[test]
fn the_example_renders_its_film() {
    let folder = Folder::new();
    folder.run(&["run", &workspace("examples/farm/shot.toml"), "--output=out"]).exits(0);
    let heights: Vec<usize> =
        folder.read("out/film.txt").lines().map(|line| line.len() - 2).collect();
    assert_eq!(heights, [28, 24, 18, 10, 0, 12, 22, 30, 36, 40, 42, 42]);
}

/// Submits through the API, as a farm's own tools would.
fn submit(daemon: &Daemon, mut job: Value) -> (u16, String) {
    job["folder"] = daemon.path("").to_str().into();
    daemon.http("POST /v1/jobs", &job.to_string())
}

fn restart(daemon: &mut Daemon) {
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
}

#[test]
fn a_retry_runs_ended_dependents_again_across_a_restart_and_goes_no_further() {
    let mut daemon = Daemon::with(TWO_CORES);
    let layer = |name, on: &[&str]| {
        let after: Vec<_> =
            on.iter().map(|on| json!({"group": on, "link": "frame-by-frame"})).collect();
        json!({"name": name, "frames": "1-2", "after": after})
    };
    let line = "while test -e pause -a -e config.toml; do sleep 0.05; done; echo #LAYER#$SLOTWISE_TASK >> runs";
    let groups = [layer("a", &[]), layer("b", &["a"]), layer("c", &["b"])];
    assert_eq!(submit(&daemon, json!({"command": ["sh", "-c", line], "groups": groups})).0, 201);
    daemon.ok(&["wait", "1"]);

    daemon.write("pause", "").write("runs", "");
    daemon.ok(&["retry", "1.a.2"]);
    restart(&mut daemon);
    daemon.reaches("succeeded running succeeded waiting succeeded succeeded");
    assert_eq!(daemon.explained("1.b", "planned")["waits_for"][0], 2);
    daemon.write("captured.json", daemon.ok(&["capture"]));
    assert_eq!(column(&daemon.json(&["plan", "captured.json"])["placements"], "job"), "4");
    std::fs::remove_file(daemon.path("pause")).unwrap();
    daemon.ok(&["wait", "1.b"]);
    assert_eq!(daemon.read("runs"), "a2\nb2\n");
    assert_eq!(column(&daemon.json(&["jobs", "1.b"]), "attempts"), "1 2");
    daemon.run(&["jobs", "1.d"]).complains(1, "the job has no group `d`");
}

#[test]
fn a_waiver_completes_a_layer_and_releases_the_next_once_the_setting_is_swapped() {
    let mut daemon = Daemon::with(TWO_CORES);
    let groups =
        json!([{"name": "a", "command": &UNTIL_GO[1..]}, {"name": "b", "after": [{"group": "a"}]}]);
    submit(&daemon, json!({"command": ["true"], "groups": groups}));
    daemon.reaches("running waiting");
    daemon.ok(&["waive", "1.a"]);
    daemon.reaches("waived waiting");
    restart(&mut daemon);
    daemon.explained("1.b", "blocked");
    assert!(daemon.ok(&["explain", "1"]).contains("a is complete: 1 waived"));
    let lax = "[policy]\ndepend = { use = \"standard\", only_on_success = false }";
    daemon.replace("config.toml", format!("{TWO_CORES}{lax}"));
    daemon.reaches("waived succeeded");
}

#[test]
fn a_running_task_that_is_retried_starts_again() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--array=1-2"], &UNTIL_GO);
    daemon.reaches("running running");
    daemon.run(&["retry", "1"]).complains(1, "name one of them alone");
    daemon.ok(&["retry", "1.2"]);
    eventually("it runs again", || column(&daemon.json(&["jobs"]), "attempts") == "1 2");
    daemon.write("go", "");
    daemon.ok(&["wait", "1"]);
}

#[test]
fn a_task_that_is_being_cancelled_is_not_brought_back_by_a_retry_upstream() {
    let daemon = Daemon::with(TWO_CORES);
    let stubborn = format!("trap '' TERM; touch ready; {}", UNTIL_GO[3]);
    let groups =
        json!([{"name": "a"}, {"name": "b", "command": stubborn, "after": [{"group": "a"}]}]);
    submit(&daemon, json!({"command": ["true"], "groups": groups}));
    eventually("it ignores TERM", || daemon.path("ready").exists());
    daemon.ok(&["cancel", "1.b"]);
    daemon.ok(&["retry", "1.a"]);
    daemon.write("go", "");
    daemon.reaches("succeeded cancelled");
}

#[test]
fn memory_shrinks_to_what_a_process_really_used_and_stays_so_after_a_restart() {
    let mut daemon = Daemon::with("[[cluster]]\nshape = \"node=1/(core=1+memory_mib=4096)\"");
    // `dd` holds one block in memory.
    let line = "dd if=/dev/zero of=/dev/null bs=300M count=1 && test #IFRAME# = 1";
    let group = json!({"name": "a", "frames": "1-2", "fit_memory": true, "command": line});
    submit(&daemon, json!({"request": "core=1+memory_mib=4096", "groups": [group]}));
    daemon.reaches("succeeded failed");
    restart(&mut daemon);
    daemon.ok(&["retry", "1"]);
    daemon.run(&["wait", "1"]).exits(1);

    let peak = daemon.json(&["explain", "1"])["groups"][0]["peak_mib"].as_u64().unwrap();
    let tasks = daemon.json(&["jobs", "1"]);
    let asked: u64 =
        tasks[1]["request"].as_str().unwrap().rsplit('=').next().unwrap().parse().unwrap();
    assert!((300..400).contains(&peak) && (556..=peak + 256).contains(&asked), "{peak} {asked}");
    assert_eq!(tasks[0]["request"], "core=1+memory_mib=4096");
    assert_eq!(tasks[1]["units"], format!("0-{asked}"));
}

#[test]
fn groups_that_make_no_sense_are_refused_before_they_are_written() {
    let daemon = Daemon::with(TWO_CORES);
    let on = |name, on| json!({"name": name, "frames": "1-2", "after": [{"group": on}]});
    for (groups, words) in [
        (
            json!([on("a", "b"), on("b", "a")]),
            "wait for each other in a cycle (a.1 after b.1 after a.1)",
        ),
        (json!([on("a", "rendr"), {"name": "render"}]), "did you mean `render`?"),
        (json!([{"name": "a"}, {"name": "a"}]), "two groups named `a`"),
        (json!([{"name": "7"}]), "is not a number"),
        (json!([{"name": "a", "frames": "1-100001"}]), "more than 100000 tasks"),
        (
            json!([{"name": "a"}, {"name": "b", "request": "core=3"}]),
            "group `b`: the job could never run",
        ),
        (json!([{"name": "a", "after": [{"job": 9}]}]), "there is no job 9"),
    ] {
        let (status, body) = submit(&daemon, json!({"command": ["true"], "groups": groups}));
        assert!(status >= 400 && body.contains(words), "{status} {body}");
    }
    assert_eq!(daemon.states(), "");
}

#[test]
fn a_plan_books_tasks_behind_those_that_they_wait_for() {
    let scenario = |after: Value| {
        let groups = json!([{"name": "a", "count": 2}, {"name": "b", "after": [after]}]);
        json!({"cluster": [{"shape": "core=4"}], "jobs": [
            {"id": 1, "request": "core=1", "walltime": 10, "groups": groups},
            {"id": 4, "request": "core=1", "walltime": 10, "array": "1-2", "after": ["1.b"]},
        ]})
    };
    let planned = plan(&scenario(json!({"group": "a", "task": 0})), &[]);
    assert_eq!(outline(&planned), "1@0:0, 2@0:1, 3@10:0, 4@20:0, 5@20:1");
    try_plan(&scenario(json!({"job": 4})), &[]).complains(2, "in a cycle");
}

#[test]
fn a_scenario_is_a_workload() {
    let folder = Folder::new();
    let groups =
        json!([{"name": "a", "count": 2, "runtime": 10}, {"name": "b", "after": [{"group": "a"}]}]);
    let jobs = json!([
        {"id": 1, "request": "core=1", "walltime": 100, "runtime": 5, "groups": groups},
        {"id": 4, "request": "core=2", "walltime": 7, "submitted": 12},
        {"id": 5, "request": "core=1", "walltime": 7, "state": "held"},
    ]);
    folder.write("s.json", json!({"cluster": [{"shape": "core=2"}], "jobs": jobs}).to_string());
    let finished = folder.run(&["simulate", "s.json", "--json"]).exits(0);
    let figures = finished.json();
    assert_eq!(["jobs", "skipped", "total_wait"].map(|key| figures[key].clone()), [4, 1, 13]);
    finished.complains(0, "job 5 is held");
    folder.run(&["compare", "s.json"]).complains(2, "slotwise simulate");
}

#[test]
fn a_replay_of_a_history_honours_its_dependencies() {
    let jobs = [
        past_job(3, "core=1", 0, 10, json!({})),
        past_job(4, "core=1", 0, 20, json!({})),
        past_job(5, "core=1", 0, 30, json!({"started": null})),
        past_job(7, "core=1", 0, 5, json!({"after": [{"job": 3, "through": 5}]})),
        past_job(8, "core=1", 0, 5, json!({"after": [{"job": 3, "through": 4, "any": true}]})),
        past_job(9, "core=1", 40, 5, json!({"after": [{"job": 3, "kind": "after-failure"}, 5]})),
    ];
    let (_, runs) = replay(&jobs, "[[cluster]]\nshape = \"core=8\"");
    assert_eq!(runs, "0+10 0+20 20+5 10+5 40+5");
}

#[test]
fn tasks_that_are_retried_one_by_one_share_their_links() {
    let groups =
        json!([{"name": "a", "count": 100}, {"name": "b", "count": 3, "after": [{"group": "a"}]}]);
    let scenario: Scenario = serde_json::from_value(json!({
        "cluster": [{"shape": "core=1"}],
        "jobs": [{"id": 1, "request": "core=1", "walltime": 10, "groups": groups}],
    }))
    .unwrap();
    let (state, events) = scenario.into_events().unwrap();
    let mut scheduler = Scheduler::new(state);
    events.into_iter().for_each(|event| scheduler.apply(event).unwrap());
    // The daemon forgets an ended task, and submits it again when it is retried.
    for id in [101, 102, 103].map(JobId) {
        let task = scheduler.state().job(id).unwrap().clone();
        for event in [Event::Cancel(id), Event::Forget(id), Event::Submit(vec![task])] {
            scheduler.apply(event).unwrap();
        }
    }
    assert_eq!(scheduler.state().dependency_count(), 100);
}

/// Links kept and verdicts asked for, while each upstream task is waived, retried and waived again.
fn cost(tasks: u64, after: &Value) -> (usize, u64) {
    let groups =
        json!([{"name": "a", "count": tasks}, {"name": "b", "count": tasks, "after": after}]);
    let scenario: Scenario = serde_json::from_value(json!({
        "cluster": [{"shape": "core=1"}],
        "policy": {"depend": {"use": "standard", "only_on_success": false}},
        "jobs": [{"id": 1, "request": "core=1", "walltime": 10, "groups": groups}],
    }))
    .unwrap();
    let policy_config = scenario.policy_config("".as_ref());
    let cache = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
    let mut policy_loader =
        PolicyLoader::new(Sandbox::new(policy_config.limits, Some(&cache)).unwrap());
    let mut policies = policy_loader.instantiate(&policy_config).unwrap().policies;
    let (state, events) = scenario.into_events().unwrap();
    let mut scheduler = Scheduler::new(state);
    events.into_iter().for_each(|event| scheduler.apply(event).unwrap());
    let last = JobId(2 * tasks);
    for (event, is_met) in
        [(Event::Waive as fn(_) -> _, true), (Event::Retry, false), (Event::Waive, true)]
    {
        for task in (1..=tasks).map(JobId) {
            scheduler.apply(event(task)).unwrap();
            if task.0 % 100 == 0 {
                scheduler.judge_dependencies(&mut policies);
            }
        }
        assert_eq!(scheduler.state().unmet_dependencies(last) == 0, is_met, "{after}");
    }
    (scheduler.state().dependency_count(), scheduler.state().verdict_count())
}

#[test]
fn a_layer_on_a_layer_costs_their_sum_whatever_the_links() {
    let link = |link| json!({"group": "a", "link": link});
    let sim = json!({"group": "a", "link": "sim-frame", "task": 7});
    let mut lists = ["all", "any-frame", "frame-by-frame", "previous-frame"]
        .map(|it| json!([link(it)]))
        .to_vec();
    lists.extend([json!([sim]), json!([link("all"), link("frame-by-frame"), sim])]);
    let work = move || {
        for after in lists {
            let ((links, verdicts), most) =
                (cost(3000, &after), 3000 * after.as_array().unwrap().len());
            assert!(links <= most && verdicts <= 4 * most as u64, "{after}: {links} {verdicts}");
        }
    };
    let thread = std::thread::Builder::new().stack_size(slotwise_sandbox::THREAD_STACK_BYTES);
    thread.spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_capture_has_what_tasks_share_once_and_plans_as_if_each_had_it() {
    let daemon = Daemon::with("[[cluster]]\nshape = 'node=1/core=3'");
    // The tasks that are planned behind it must leave room for those that start a second after it.
    daemon.submit(&["-t", "10d"], &UNTIL_GO);
    let (label, frames) = ("x".repeat(16_000), json!({"group": "a", "link": "frame-by-frame"}));
    let job = json!({
        "command": &UNTIL_GO[1..], "folder": daemon.path(""), "labels": {"long": label},
        "groups": [
            {"name": "a", "count": 50},
            {"name": "b", "count": 50, "after": [frames]},
            {"name": "c", "count": 50, "after": [{"job": 1}]},
        ],
    });
    assert_eq!(daemon.http("POST /v1/jobs", &job.to_string()).0, 201);
    daemon.reaches(&format!("running running running{}", " waiting".repeat(148)));
    let capture = daemon.ok(&["capture"]);
    assert_eq!(capture.matches(&label).count(), 3);
    let plan =
        daemon.write("now.json", &capture).run(&["plan", "now.json", "--json"]).exits(0).json();
    let mut in_full: Value = serde_json::from_str(&capture).unwrap();
    let mut written: Vec<Value> = Vec::new();
    for task in list(&in_full["jobs"]) {
        let mut entry =
            task["like"].as_u64().map_or(json!({}), |id| written[id as usize - 1].clone());
        let keys = entry.as_object_mut().unwrap();
        keys.retain(|key, _| !["state", "start", "units", "attempts"].contains(&key.as_str()));
        keys.extend(task.as_object().unwrap().clone().into_iter().filter(|(key, _)| key != "like"));
        written.push(entry);
    }
    in_full["jobs"] = written.into();
    assert_eq!(outline(&plan), outline(&try_plan(&in_full, &[]).exits(0).json()));
    assert_eq!(list(&plan["placements"]).len() + list(&plan["unplanned"]).len(), 148);

    let model = json!({"id": 1, "request": "core=1", "walltime": 9, "part_of": {"job": 1, "group": "", "first": 1, "tasks": 2}});
    let with = |task| json!({"cluster": [{"shape": "node=1/core=1"}], "jobs": [model, task]});
    try_plan(&with(json!({"id": 2, "like": 3})), &[]).complains(2, "must name an earlier entry");
    try_plan(&with(json!({"id": 2, "like": 1, "name": "x"})), &[]).complains(2, "can add only");
}

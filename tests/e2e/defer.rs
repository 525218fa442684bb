//! Facts, deferred jobs, wake-ups and local time.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES};
use crate::support::{Folder, column, outline, plan, rogue, scenarios_pass, settles, workspace};

/// As `defer`, the rogue holds every job while the fact `rogue` is set.
fn deferring() -> String {
    format!("policy.defer = {:?}\n{TWO_CORES}", rogue())
}

#[test]
fn the_scenarios_pass() {
    scenarios_pass("defer");
    Folder::new().run(&["test", &workspace("examples/deferring")]).exits(0);
}

#[test]
fn a_policy_that_reads_a_fact_is_swapped_in_fed_and_rolled_back() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.replace("config.toml", deferring());
    daemon.status_when("it is swapped in", |status| status["generation"] == 2);
    daemon.ok(&["fact", "set", "rogue", "the grid is dirty"]);
    let first = daemon.submit(&[], &["true"]);
    let reason = "is deferred by `rogue`: the grid is dirty";
    assert_eq!(daemon.explained(&first, "deferred")["reason"], reason);
    assert!(daemon.ok(&["jobs"]).contains("the grid is dirty"));

    let capture: Value = serde_json::from_str(&daemon.ok(&["capture"])).unwrap();
    assert_eq!(outline(&plan(&capture, &[])), "1 deferred");
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    assert_eq!(daemon.explained(&first, "deferred")["reason"], reason);
    daemon.ok(&["fact", "unset", "rogue"]);
    daemon.reaches("succeeded");

    daemon.ok(&["fact", "set", "rogue", "420"]);
    daemon.explained(&daemon.submit(&[], &["true"]), "deferred");
    assert_eq!(column(&daemon.json(&["policy", "history"]), "generation"), "1 2");
    daemon.ok(&["policy", "rollback"]);
    daemon.reaches("succeeded succeeded");
    let fact = json!({"key": "rogue", "value": 420, "node": null, "expires": null});
    assert_eq!(daemon.json(&["fact", "list"]), json!([fact]));
}

#[test]
fn a_fact_that_expires_causes_a_cycle() {
    let daemon = Daemon::with(&deferring());
    daemon.ok(&["fact", "set", "rogue", "closed", "--expires=1h"]);
    let job = daemon.submit(&[], &["true"]);
    daemon.explained(&job, "deferred");
    let expires = daemon.json(&["fact", "list"])[0]["expires"].to_string();
    settles("the estimate", &expires, || {
        daemon.json(&["explain", &job])["predicted_start"].to_string()
    });
    daemon.ok(&["fact", "set", "rogue", "closed", "--expires=1"]);
    daemon.reaches("succeeded");
    assert_eq!(daemon.ok(&["fact", "list"]), "No fact is set.");
}

#[test]
fn facts_keep_their_spelling_and_bad_ones_are_refused() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.ok(&["fact", "set", "price", "-1.5"]);
    daemon.ok(&["fact", "set", "price", "007", "--node=node0"]);
    let facts = daemon.json(&["fact", "list"]);
    assert_eq!([&facts[0]["value"], &facts[1]["value"]], [&json!(-1.5), &json!("007")]);
    assert_eq!(column(&daemon.json(&["fact", "list", "--node=node0"]), "value"), "007");

    daemon.run(&["fact", "set", "a ", "1"]).complains(2, "no space at either end");
    daemon.run(&["fact", "set", "a\nb", "1"]).complains(2, "no control characters");
    for empty in ["", " \r"] {
        daemon.run(&["fact", "set", "price", empty]).complains(2, "the value is empty");
    }
    daemon.run(&["fact", "set", "fact.a", "1"]).complains(2, "leave that out");
    daemon.run(&["fact", "set", "a", &"x".repeat(4097)]).complains(2, "at most 4096 bytes");
    daemon.run(&["fact", "set", "a", "1", "--expires=0"]).complains(2, "at least a second");
    daemon.run(&["fact", "set", "a", "1", "--node=nod0"]).complains(1, "`node0`");
    daemon.run(&["fact", "unset", "a"]).complains(1, "the site has no fact `a`");
    assert_eq!(daemon.json(&["fact", "list"]), facts);
}

#[test]
fn a_job_with_a_begin_waits_through_a_restart_and_blocks_nobody() {
    let mut daemon = Daemon::with(&format!("policy.place = 'fcfs'\n{TWO_CORES}"));
    let late = daemon.submit(&["--begin=now+1h"], &["true"]);
    daemon.submit(&["--begin=now+2"], &["true"]);
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.reaches("waiting succeeded");
    let jobs = daemon.json(&["jobs", "--all"]);
    assert!(jobs[1]["started"].as_i64() >= jobs[1]["begin"].as_i64(), "{jobs}");
    let predicted = || daemon.explained(&late, "deferred")["predicted_start"].to_string();
    settles("the estimate", &jobs[0]["begin"].to_string(), predicted);
}

#[test]
fn a_scenario_in_dates_fails_and_is_blessed_in_dates() {
    let scenario = r#"
        cluster = [{ shape = "node=1/core=1" }]
        time_zone = "Europe/Paris"
        now = "2027-03-27 08:00+01:00"
        jobs = [{ id = 1, request = "core=1", walltime = "1h", begin = "2027-03-28 06:00Z" }]
        steps = [{ at = "2027-03-29 08:00Z", expect = [{ job = 1, start = "2027-03-27 09:00+01:00" }] }]
    "#;
    let folder = Folder::new();
    let report = folder.write("s.toml", scenario).run(&["test", "s.toml"]).exits(1).stdout;
    for line in [
        "after step 1, at 2027-03-29 10:00+02:00:",
        r#"- { job = 1, start = "2027-03-27 09:00+01:00" }"#,
        r#"+ { job = 1, start = "2027-03-28 08:00+02:00" }"#,
    ] {
        assert!(report.contains(line), "{report}");
    }
    folder.run(&["test", "s.toml", "--bless"]).exits(0);
    assert!(folder.read("s.toml").contains(r#"start = "2027-03-28 08:00+02:00""#));
}

#[test]
fn a_wake_up_is_refused_where_time_brings_no_call() {
    let job = json!({"id": 1, "request": "core=1", "walltime": 1});
    let scenario = json!({
        "cluster": [{"shape": "node=1/core=1"}],
        "policy": {"admit": {"use": rogue(), "misdeed": "wake"}},
        "steps": [{"submit": [job], "expect": [{"fault": "forbidden"}]}],
    });
    Folder::new().write("s.json", scenario.to_string()).run(&["test", "s.json"]).exits(0);
}

/// The plan of one job under a `defer` script that has this body, in a scenario with `more` keys.
fn reason_of_script(body: &str, more: &str) -> String {
    let folder = Folder::new();
    folder.write(
        "p.lua",
        format!("function policy.defer(jobs) return {{ {{ wait = {body} }} }} end"),
    );
    let job = "jobs = [{ id = 1, request = 'core=1', walltime = 1 }]";
    folder.write("s.toml", format!("cluster = [{{ shape = 'node=2/core=1' }}]\n{job}\n{more}"));
    column(
        &folder.run(&["plan", "s.toml", "--defer=p.lua", "--json"]).json()["unplanned"],
        "reason",
    )
}

#[test]
fn a_policy_reads_the_facts_of_nodes_and_the_time_zone() {
    let heat = "cluster.node_numbers('fact.heat')";
    let body = format!(
        "tostring({heat}[1]) .. ' ' .. {heat}[2] .. ' ' .. cluster.node_texts('fact.heat')[1]"
    );
    let facts = "node_facts = { node0.heat = 'unknown', node1.heat = 71.5 }";
    assert_eq!(reason_of_script(&body, facts), "is deferred by `p`: nil 71.5 unknown");
    let body = "cluster.site_text('time-zone') .. ' ' .. cluster.utc_offset(0)";
    assert!(reason_of_script(body, "time_zone = 'Asia/Tokyo'").ends_with("Asia/Tokyo 32400"));
    assert!(reason_of_script(body, "").ends_with("UTC 0"));
}

#[test]
fn a_dependency_follows_a_fact_and_is_no_dead_end() {
    let script = r#"function policy.depend(edges)
      return table.map(edges, function() return cluster.site_text("fact.go") and "satisfied" or "wait" end)
    end"#;
    let mut daemon =
        Daemon::stopped(&format!("policy.depend = ['standard', 'p.lua']\n{TWO_CORES}"));
    daemon.write("p.lua", script);
    daemon.start();
    let first = daemon.submit(&[], &["true"]);
    let second = daemon.submit(&["--after", &first], &["true"]);
    daemon.reaches("succeeded waiting");
    daemon.explained(&second, "blocked");
    let (status, blocked) =
        daemon.http("POST /v1/wait/blocked", &json!({"jobs": [second]}).to_string());
    assert!(status == 200 && !blocked.contains("depends on"), "{blocked}");
    daemon.ok(&["fact", "set", "go", "1"]);
    daemon.reaches("succeeded succeeded");
}

#[test]
fn a_begin_that_is_no_date_is_refused() {
    let daemon = Daemon::with(TWO_CORES);
    for begin in [2_000_000_000_000_i64, -2_000_000_000_000] {
        let job = json!({"command": ["true"], "begin": begin}).to_string();
        let (status, answer) = daemon.http("POST /v1/jobs", &job);
        assert!((400..500).contains(&status), "{answer}");
    }
}

#[test]
fn a_failure_in_an_array_is_handled_under_a_policy_that_reads_facts() {
    let script = r#"function policy.depend(edges)
      local _ = cluster.site_text("fact.any")
      return table.map(edges, function(edge) return edge.exit_code == 1 and "satisfied" or "wait" end)
    end"#;
    let mut daemon = Daemon::stopped(&format!("policy.depend = 'p.lua'\n{TWO_CORES}"));
    daemon.write("p.lua", script);
    daemon.start();
    let array = daemon.submit(&["--array", "0-1"], &["sh", "-c", "exit $SLOTWISE_TASK"]);
    daemon.submit(&["--after-kind", &format!("after-failure={array}")], &["true"]);
    daemon.reaches("succeeded failed succeeded");
}

#[test]
fn every_chain_keeps_its_order_or_is_refused() {
    let folder = Folder::new();
    let script = "function policy.defer(jobs) return table.map(jobs, function() return { wait = 'no' } end) end";
    folder.write("one.lua", script).write("two.lua", script);
    let plan = |first_chain: &str| {
        let scenario = format!(
            "cluster = [{{ shape = 'node=1/core=1' }}]
            jobs = [{{ id = 1, request = 'core=1', walltime = 1, queue = 'c' }}]
            queues.a.policy.defer = {first_chain}
            queues.b.policy.defer = 'one.lua'
            queues.c.policy.defer = ['one.lua', 'two.lua']"
        );
        folder.write("s.toml", scenario).run(&["plan", "s.toml", "--json"])
    };
    assert_eq!(
        column(&plan("'two.lua'").json()["unplanned"], "reason"),
        "is deferred by `one`: no"
    );
    plan("['two.lua', 'one.lua']").complains(2, "disagree on the order");
}

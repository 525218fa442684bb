//! Which nodes a filter passes, and which filters are refused.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::support::{Folder, list, plan};

/// Each node is one unit: a1 is 0, a2 is 1, b_1 is 2 and Bx1 is 3. Unit 4 is a licence.
fn cluster() -> Value {
    json!([
        {"shape": "node=2/core=1", "names": ["a1", "a2"],
         "properties": {"mem": 64, "swap": 64, "ghz": 2, "gpu-count": 0, "cuda": "10"}},
        {"shape": "node=1/core=1", "names": ["b_1"],
         "properties": {"mem": 100, "swap": 8, "ghz": 2.5, "gpu-count": 2, "model": "k80", "deploy": "YES"}},
        {"shape": "node=1/core=1", "names": ["Bx1"], "properties": {"model": "it's", "Rack": 7}},
        {"shape": "licence=1", "properties": {"type": "matlab"}},
    ])
}

/// The units that the request gets, or else why it gets none.
fn verdict(request: &str) -> String {
    let job = json!({"id": 1, "request": request, "walltime": 10});
    let plan = plan(&json!({"cluster": cluster(), "jobs": [job]}), &[]);
    let placed = list(&plan["placements"]).first().map(|placed| &placed["units"]);
    placed.unwrap_or(&plan["unplanned"][0]["reason"]).as_str().unwrap().into()
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (filter, expected) in cases {
        let found = verdict(&format!("{{{filter}}}/node=ALL"));
        let found = if found.contains("only 0 pass") { "none" } else { &found };
        assert_eq!(found, *expected, "{filter}");
    }
}

#[test]
fn lists_patterns_and_ranges_read_as_in_sql() {
    check(&[
        ("host in ('a2', 'Bx1')", "1 3"),
        ("host NOT IN ('a2')", "0 2-3"),
        ("model = 'it''s'", "3"),
        ("host like 'b_1'", "2"),
        ("host ilike 'b_1'", "2-3"),
        (r"host ilike 'b\_1'", "2"),
        ("host like '%!_%' escape '!'", "2"),
        ("not host like 'a%'", "2-3"),
        ("mem between 64 and 99 and rank > 0", "1"),
        ("mem not between 64 and 99", "2"),
        ("100 <= mem", "2"),
        ("mem = swap", "0-1"),
    ]);
}

#[test]
fn a_quoted_number_is_a_number_beside_one() {
    check(&[
        ("mem > '9'", "0-2"),
        ("gpu-count <> '0'", "2"),
        ("mem IN ('100', 5)", "2"),
        ("cuda > 9", "0-1"),
        ("cuda > '9'", "none"),
        ("NOT model = 5", "none"),
    ]);
}

#[test]
fn arithmetic_follows_postgresql() {
    check(&[
        ("mem + swap * 2 = 116", "2"),
        ("(mem + swap) * 2 = 216", "2"),
        ("mem-swap*2 = 84", "2"),
        ("(mem-swap)*2 = 184", "2"),
        ("-mem-8 = -72", "0-1"),
        ("2 * - mem-8 = -136", "0-1"),
        ("72- mem = 8", "0-1"),
        ("gpu-count-1 = 1", "2"),
        ("gpu-count - 1 > 0", "2"),
        ("mem / 64 = 1", "0-2"),
        ("mem / 64.0 = 1", "0-1"),
        ("ghz / 4 = 0.5", "0-1"),
        ("rank % 2 = 1", "1 3"),
        ("NOT mem / gpu-count = 7", "2"),
    ]);
}

#[test]
fn a_missing_property_passes_neither_a_test_nor_its_negation() {
    check(&[
        ("NOT model = 'k80'", "3"),
        ("model NOT IN ('k80')", "3"),
        ("model NOT LIKE 'k%'", "3"),
        ("NOT model IN 'k[80]'", "3"),
        ("model IS NULL OR model != 'k80'", "0-1 3"),
        ("model IS NOT NULL", "2-3"),
        ("NOT (model = 'k80' AND mem = 100)", "0-1 3"),
        ("NOT (model = 'k80' OR mem = 100)", "none"),
        ("NOT model", "0-1"),
        ("NOT ssd", "0-3"),
        ("NOT (zone AND zone = 'a')", "0-3"),
    ]);
}

#[test]
fn oars_names_work_in_either_case_and_yield_to_the_sites() {
    check(&[
        ("network_address = 'a2'", "1"),
        ("HOST = 'a2' OR rack = 7 OR \"MEM\" = 100", "1-3"),
        ("type = 'default' AND state = 'Alive' AND drain = 'NO' AND besteffort = 'YES'", "0-3"),
        ("deploy = 'NO'", "none"),
        ("drain", "none"),
    ]);
    assert_eq!(verdict("{type = 'matlab' AND network_address != 'a1'}/licence=1"), "4");
}

#[test]
fn a_property_that_no_node_has_is_named_with_the_nearest() {
    for (filter, words) in [
        ("NOT modle = 'k80'", "`modle`, a property that no node has; did you mean `model`?"),
        ("mem > 0 OR hots NOT IN ('a1')", "did you mean `host`?"),
        ("NOT hots IN 'a[1]'", "did you mean `host`?"),
        ("swop IS NULL", "did you mean `swap`?"),
        ("mem - swop > 0", "did you mean `swap`?"),
        ("gpu_count > 0", "did you mean `gpu-count`?"),
        ("model = k80", "put text in 'quotes'"),
        ("zzz LIKE 'a'", "choose from "),
        ("cpuset = 0", "picks whole nodes"),
    ] {
        let found = verdict(&format!("node=1/{{{filter}}}core=1"));
        assert!(found.contains(words), "{filter}: {found}");
    }
}

#[test]
fn run_and_a_scenarios_step_refuse_such_a_job() {
    let (folder, request) = (Folder::new(), "{NOT hots='a1'}/node=1");
    let alternatives = ["node=1", request].map(|it| json!({"request": it, "walltime": 10}));
    let job = json!({"id": 1, "command": "true", "alternatives": alternatives});
    folder.write("jobs.json", json!({"cluster": cluster(), "jobs": [job]}).to_string());
    folder.run(&["run", "jobs.json"]).complains(2, "did you mean `host`?");

    let step = json!({
        "at": 1,
        "submit": [{"id": 1, "request": request, "walltime": 10}],
        "expect": [{"job": 1, "state": "refused", "reason": "did you mean `host`?"}],
    });
    folder.write("s.json", json!({"cluster": cluster(), "steps": [step]}).to_string());
    folder.run(&["test", "s.json"]).exits(0);
}

#[test]
fn a_stored_filter_outlives_its_property_and_waits_for_it() {
    let config = |name: &str| {
        format!("cluster = [{{ shape = 'node=1/core=1', properties = {{ {name} = 'new' }} }}]")
    };
    let mut daemon = Daemon::with(&config("model"));
    daemon.try_submit(&["-p", "not modle='new'"], &["true"]).complains(1, "did you mean `model`?");
    daemon.submit(&["--hold", "-p", "MODEL not in ('old') and rank+1 between 1 and 2"], &["true"]);
    daemon.stop_with(Signal::SIGKILL);
    daemon.replace("config.toml", config("models"));
    daemon.start();
    daemon.ok(&["release", "1"]);
    assert_eq!(
        daemon.explained("1", "never-fits")["request"],
        "{MODEL NOT IN ('old') AND rank + 1 BETWEEN 1 AND 2}/core=1"
    );
    daemon.replace("config.toml", config("model"));
    daemon.reaches("succeeded");
}

#[test]
fn a_request_that_would_be_too_long_to_read_back_is_refused() {
    let daemon = Daemon::with("cluster = [{ shape = 'node=1/core=1' }]");
    let request = format!("{{rank<1{}}}/nodes=1", "+1".repeat(5000));
    let body = json!({"command": ["true"], "request": request}).to_string();
    let (status, answer) = daemon.http("POST /v1/jobs", &body);
    assert!(status == 400 && answer.contains("the limit is 16384 bytes"), "{status} {answer}");
}

//! The HTTP API, as programs use it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, exchange};
use crate::support::{Finished, column};

fn parse((status, body): (u16, String)) -> (u16, Value) {
    (status, serde_json::from_str(&body).unwrap_or_else(|_| panic!("{status} is not JSON: {body}")))
}

#[test]
fn a_key_makes_a_submission_safe_to_repeat() {
    let daemon = Daemon::with(TWO_CORES);
    let submit =
        |body| parse(exchange(daemon.connect(), "POST /v1/jobs", "Idempotency-Key: k\r\n", body));
    for _ in 0..2 {
        assert_eq!(
            submit(r#"{"command": ["env"], "walltime": "1m"}"#),
            (201, json!({"id": 1, "tasks": 1}))
        );
    }
    assert_eq!(submit(r#"{"command": ["false"]}"#).0, 409);
    daemon.reaches("succeeded");
    assert!(
        !daemon.ok(&["logs", "1"]).contains("SLOTWISE_STATE"),
        "the daemon's own environment stays its own"
    );
}

#[test]
fn pages_cover_every_job_once() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--hold", "--array", "1-5"], &["true"]);
    daemon.ok(&["cancel", "1.2"]);
    let page = |query: &str| {
        let (_, page) = parse(daemon.http(&format!("GET /v1/jobs?{query}"), ""));
        (column(&page["jobs"], "id"), page["next"].as_u64())
    };
    assert_eq!(page("limit=3"), ("1 3 4".into(), Some(4)));
    assert_eq!(page("limit=3&after=4"), ("5".into(), None));
    assert_eq!(page("state=cancelled"), ("2".into(), None));
    assert_eq!(page("all=true&user=%27%20OR%201=1"), (String::new(), None));
}

#[test]
fn a_page_of_long_commands_ends_early() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--hold", "--array", "1-50"], &["echo", &"x".repeat(100_000)]);
    assert_eq!(parse(daemon.http("GET /v1/jobs", "")).1["next"], 41);
    assert_eq!(daemon.json(&["jobs"])[49]["id"], 50);
}

#[test]
fn a_job_that_is_longer_than_a_page_has_one_to_itself() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--hold"], &["true"]);
    let after = vec![json!({"job": 1}); 100_000];
    let long = json!({"command": ["true"], "hold": true, "after": after});
    assert_eq!(daemon.http("POST /v1/jobs", &long.to_string()).0, 201);
    daemon.submit(&["--hold"], &["true"]);
    assert_eq!(column(&daemon.json(&["jobs"]), "id"), "1 2 3");
}

#[test]
fn a_wait_may_name_a_job_and_its_tasks_many_times() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--hold", "--array", "1-7"], &["true"]);
    let jobs = ["1.7", "1", "1.2", "1"].repeat(10_000);
    let body = json!({"jobs": jobs}).to_string();
    assert_eq!(parse(daemon.http("POST /v1/wait/blocked", &body)).1["count"], 7);
    daemon.ok(&["release", "1"]);
    assert_eq!(parse(daemon.http("POST /v1/wait", &body)).1["states"]["succeeded"], 160_000);
}

#[test]
fn a_short_submission_cannot_stand_for_gigabytes() {
    let daemon = Daemon::with(TWO_CORES);
    let submit = |mut job: Value| {
        (job["command"], job["hold"]) = (json!(["true"]), json!(true));
        daemon.http("POST /v1/jobs", &job.to_string())
    };
    let groups = Vec::from_iter((0..2000).map(|group| json!({"name": format!("g{group}")})));
    let (_, answer) = submit(json!({"folder": "/".repeat(900_000), "groups": groups}));
    assert!(answer.contains("too long for so many groups"), "{answer}");
    for _ in 0..11 {
        let frames = json!({"name": "all", "count": 1_000_000, "chunk": 1_000_000});
        assert_eq!(submit(json!({"groups": [frames]})).0, 201);
    }
    let (_, answer) =
        submit(json!({"after": Vec::from_iter((1..=11).map(|job| json!({"job": job})))}));
    assert!(answer.contains("more than 10000000 frames together"), "{answer}");
}

#[test]
fn every_mistake_gets_a_status_and_a_cause_in_json() {
    let daemon = Daemon::with(TWO_CORES);
    let mistakes = [
        ("POST /v1/jobs", r#"{"comand": ["true"]}"#, 400, "did you mean `command`?"),
        ("POST /v1/jobs", "{", 400, "line 1"),
        ("POST /v1/jobs", "", 400, "needs a program"),
        ("POST /v1/jobs", r#"{"command": ["a\u0000"]}"#, 400, "NUL"),
        ("POST /v1/jobs", &" ".repeat(2 << 20), 413, "1 MiB"),
        ("GET /v1/jobs?state=runing", "", 400, "did you mean `running`?"),
        ("GET /v1/jobs/x", "", 400, "is not a job"),
        ("GET /v1/jobs/9223372036854775807", "", 404, "there is no job"),
        ("DELETE /v1/jobs", "", 405, "another method"),
        ("GET /v2", "", 404, "no such route"),
    ];
    for (request, body, status, words) in mistakes {
        let (got, answer) = parse(daemon.http(request, body));
        assert!(
            got == status && answer["error"].as_str().unwrap().contains(words),
            "{request}: {got} {answer}"
        );
    }
}

#[test]
fn every_route_in_the_openapi_document_exists_and_is_described() {
    let daemon = Daemon::with(TWO_CORES);
    let (_, document) = parse(daemon.http("GET /openapi.json", ""));
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/jobs"));
    let mut ids = std::collections::BTreeSet::new();
    for (path, methods) in paths.iter().filter(|(path, _)| *path != "/v1/events") {
        for (method, operation) in methods.as_object().unwrap() {
            let id = operation["operationId"].as_str().unwrap();
            assert!(ids.insert(id), "{path} repeats an id");
            // A client's function is named so. Without an id of its own, a route gets its handler's.
            assert!(id.contains('_'), "{path} needs an id with a verb and a noun");
            assert!(operation["summary"].is_string(), "{path} has no summary");
            let responses = operation["responses"].as_object().unwrap();
            let is_described =
                |it: &Value| it["description"].as_str().is_some_and(|it| !it.is_empty());
            assert!(
                responses.values().all(is_described),
                "{path} has a response with no description"
            );
            let mut parameters = operation["parameters"].as_array().into_iter().flatten();
            assert!(parameters.all(|it| it["in"] != "path" || is_described(it)), "{path}");
            let (status, body) = daemon
                .http(&format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], "")), "");
            assert!(
                status != 405 && status < 500 && !body.contains("no such route"),
                "{method} {path}: {body}"
            );
            assert!(
                responses.contains_key(&status.to_string()),
                "{path} does not declare {status}"
            );
        }
    }
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        assert!(
            document["components"]["schemas"][reference.split('"').next().unwrap()].is_object(),
            "{reference:.30}"
        );
    }
}

#[test]
fn events_and_metrics_follow_a_job() {
    let daemon = Daemon::with(TWO_CORES);
    let mut stream = daemon.connect();
    write!(stream, "GET /v1/events HTTP/1.0\r\n\r\n").unwrap();
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "HTTP/1.0 200 OK");
    daemon.submit(&[], &["true"]);
    let events = Value::from_iter(
        lines
            .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok())
            .take(3),
    );
    assert_eq!(
        (column(&events, "event"), column(&events, "state")),
        ("submitted job job".into(), "null running succeeded".into())
    );
    let (_, metrics) = daemon.http("GET /metrics", "");
    for sample in [
        "jobs_ended_total{state=\"succeeded\"} 1\n",
        "plugin_calls_total{queue=\"default\",hook=\"place\",plugin=\"conservative\"} 1\n",
        "cycle_seconds_bucket{le=\"+Inf\"}",
    ] {
        assert!(metrics.contains(&format!("\nslotwise_{sample}")), "{metrics}");
    }
}

#[test]
fn tcp_needs_a_long_token_and_the_right_one() {
    let mut daemon = Daemon::stopped(&format!(
        "{TWO_CORES}[tcp]\nlisten = \"127.0.0.1:0\"\ntoken_file = \"token\""
    ));
    daemon.write("token", "short");
    Finished::from(daemon.serve().output().unwrap()).complains(2, "at least 16 characters");
    daemon.write("token", "0123456789abcdef\r\n");
    daemon.start();
    let log = daemon.read("daemon.log");
    let address = log.lines().find_map(|line| Some(line.split_once("listening on ")?.1)).unwrap();
    let get =
        |headers| exchange(TcpStream::connect(address).unwrap(), "GET /v1/jobs", headers, "").0;
    assert_eq!(
        [
            "",
            "Authorization: Bearer \r\n",
            "Authorization: Bearer 0123456789abcdeX\r\n",
            "Authorization: Bearer 0123456789abcdef\r\n"
        ]
        .map(get),
        [401, 401, 401, 200]
    );
}

#[test]
fn the_timeline_has_a_row_for_each_unit_of_a_level() {
    let daemon = Daemon::with("cluster = [{ shape = 'node=2/(core=2 + gpu=1)' }]");
    daemon.submit(&["-l", "node=1", "--name", "Première"], &UNTIL_GO);
    daemon.submit(&["-l", "node=2"], &UNTIL_GO);
    daemon.reaches("running waiting");
    daemon.explained("2", "planned");
    let get = |path: &str| {
        serde_json::from_str::<serde_json::Value>(&daemon.http(&format!("GET {path}"), "").1)
            .unwrap()
    };
    for (level, expected) in [
        ("core", r#"1 "running" 0 2, 2 "planned" 0 4"#),
        ("gpu", r#"1 "running" 0 1, 2 "planned" 0 2"#),
    ] {
        let timeline =
            get(&format!("/v1/timeline?from={}&until={}&level={level}", i64::MIN, i64::MAX));
        let bars = timeline["bars"]
            .as_array()
            .unwrap()
            .iter()
            .map(|bar| format!("{} {} {} {}", bar[0], bar[1], bar[4], bar[5]));
        assert_eq!(Vec::from_iter(bars).join(", "), expected);
    }
    assert_eq!(daemon.http("GET /v1/timeline?from=2&until=1", "").0, 400);
    for (search, ids) in [("premi", "1"), ("2", "2"), ("%25", ""), ("NODE0", "1")] {
        assert_eq!(
            crate::support::column(&get(&format!("/v1/jobs?search={search}"))["jobs"], "id"),
            ids
        );
    }
}

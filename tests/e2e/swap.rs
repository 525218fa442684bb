//! Changing policies under a running daemon.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, bundled};
use crate::support::{Finished, column, eventually, list, outline, rogue};

fn policy(lines: &str) -> String {
    format!("{TWO_CORES}[policy]\n{lines}\n")
}

fn with_plugin(plugin: &str, lines: &str) -> Daemon {
    let mut daemon = Daemon::stopped(&policy(lines));
    daemon.write("site.wasm", bundled(plugin));
    daemon.start();
    daemon
}

#[track_caller]
fn check(status: &Value, generation: u64, order: &str) {
    assert_eq!(
        json!([status["generation"], status["active"][0]["name"], status["last_error"]]),
        json!([generation, order, null])
    );
}

fn generation(daemon: &Daemon, number: u64) -> Value {
    daemon.status_when(&format!("generation {number} is active"), |status| {
        status["generation"] == number
    })
}

#[track_caller]
fn refusal(daemon: &Daemon, words: &str) -> Value {
    daemon.status_when(words, |status| {
        status["last_error"].as_str().is_some_and(|error| error.contains(words))
    })
}

/// A running job, and behind it a long one and then a short one.
fn fill(daemon: &Daemon) {
    daemon.submit(&["-l", "core=2", "-t", "777"], &UNTIL_GO);
    daemon.reaches("running");
    for walltime in ["200", "100"] {
        daemon.submit(&["-l", "core=2", "-t", walltime], &["true"]);
    }
}

#[test]
fn a_hundred_swaps_good_and_bad_lose_no_job_and_mix_no_generations() {
    let signed = |tag: u32| {
        format!(
            "order = {{ use = {0:?}, tag = {tag} }}\nplace = {{ use = {0:?}, tag = {tag} }}",
            rogue()
        )
    };
    let (daemon, is_over) = (Daemon::with(&policy(&signed(0))), AtomicBool::new(false));
    let submitted = std::thread::scope(|scope| {
        let submitter = scope.spawn(|| {
            std::iter::repeat_with(|| daemon.submit(&[], &["true"]))
                .take_while(|_| !is_over.load(Ordering::Relaxed))
                .count()
                + 1
        });
        let swaps = scope.spawn(|| {
            for tag in 1..=100 {
                let bad = [
                    signed(tag).replace("tag", "misdeed = \"trap\", tag"),
                    signed(tag).replace('}', ""),
                    signed(tag) + "\nselect = \"gone.wasm\"",
                ];
                daemon.replace(
                    "config.toml",
                    policy(bad.get(tag as usize % 10).unwrap_or(&signed(tag))),
                );
                daemon.run(&["policy", "reload"]).exits((tag % 10 < 3).into());
            }
        });
        let swapped = swaps.join();
        is_over.store(true, Ordering::Relaxed);
        swapped.and(submitter.join()).unwrap()
    });
    daemon.ok(&["wait"]);
    assert_eq!(daemon.states(), vec!["succeeded"; submitted].join(" "));
    assert_eq!(daemon.json(&["policy", "status"])["generation"], 71);
    let log = daemon.read("daemon.log");
    let calls: Vec<&str> =
        log.lines().filter_map(|line| Some(line.split_once("rogue: signed ")?.1)).collect();
    // A cycle that a swap interrupts may not get as far as `place`.
    for cycle in calls.windows(2).filter(|calls| calls[1].starts_with("place")) {
        assert_eq!(cycle[0].replace("order", "place"), cycle[1]);
    }
    let tags: Vec<u32> = calls.iter().map(|call| call[6..].parse().unwrap()).collect();
    assert!(
        tags.is_sorted()
            && tags.first() < tags.last()
            && tags.iter().all(|tag| *tag == 0 || tag % 10 >= 3),
        "{tags:?}"
    );
}

#[test]
fn an_edit_a_new_plugin_and_a_hangup_each_swap_and_are_audited() {
    let daemon = with_plugin("saf", "");
    fill(&daemon);
    daemon.write("config.toml", policy("order = \"site.wasm\""));
    check(&generation(&daemon, 2), 2, "saf");
    eventually("the short job is first", || daemon.json(&["explain", "3"])["rank"] == 1);
    daemon.replace("site.wasm", bundled("f1"));
    check(&generation(&daemon, 3), 3, "f1");
    daemon.ok(&["policy", "rollback"]);
    kill(daemon.pid(), Signal::SIGHUP).unwrap();
    check(&generation(&daemon, 5), 5, "f1");
    let history = daemon.json(&["policy", "history"]);
    assert_eq!(column(&history, "trigger"), "start edit edit rollback signal");
    assert!(history[1]["changes"][0].as_str().unwrap().starts_with("order fifo -> /"), "{history}");
    assert_eq!(daemon.states(), "running waiting waiting");
}

#[test]
fn a_half_written_file_changes_nothing_until_it_is_whole() {
    let (daemon, bytes) = (with_plugin("fifo", "order = \"site.wasm\""), bundled("sjf"));
    daemon.write("site.wasm", &bytes[..9000]);
    assert_eq!(refusal(&daemon, "not all of one")["generation"], 1);
    std::fs::File::options()
        .append(true)
        .open(daemon.path("site.wasm"))
        .unwrap()
        .write_all(&bytes[9000..])
        .unwrap();
    check(&generation(&daemon, 2), 2, "sjf");
    daemon.write("config.toml", "");
    assert_eq!(refusal(&daemon, "is empty")["generation"], 2);
    daemon.write("config.toml", policy("order = \"site.wasm\""));
    check(
        &daemon.status_when("the error is gone", |status| status["last_error"].is_null()),
        2,
        "sjf",
    );
}

#[test]
fn a_link_that_is_pointed_elsewhere_is_an_edit() {
    let mut daemon = Daemon::stopped(&policy("order = \"current/site.wasm\""));
    let release = |daemon: &Daemon, plugin: &str| {
        std::fs::create_dir(daemon.path(plugin)).unwrap();
        daemon.write(&format!("{plugin}/site.wasm"), bundled(plugin));
        std::os::unix::fs::symlink(plugin, daemon.path("next")).unwrap();
        std::fs::rename(daemon.path("next"), daemon.path("current")).unwrap();
    };
    release(&daemon, "fifo");
    daemon.start();
    release(&daemon, "sjf");
    check(&generation(&daemon, 2), 2, "sjf");
}

#[test]
fn restart_and_rollback_need_no_file_and_a_rollback_outlasts_a_restart() {
    let mut daemon = with_plugin("sjf", "order = \"site.wasm\"");
    daemon.run(&["policy", "rollback"]).complains(1, "no earlier generation");
    daemon.replace("site.wasm", bundled("saf"));
    generation(&daemon, 2);
    check(&daemon.json(&["policy", "rollback"]), 3, "sjf");
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    check(&daemon.json(&["policy", "status"]), 3, "sjf");
    daemon.stop_with(Signal::SIGKILL);
    std::fs::remove_file(daemon.path("site.wasm")).unwrap();
    daemon.start();
    assert_eq!(refusal(&daemon, "cannot be read")["active"][0]["name"], "sjf");
    check(&daemon.json(&["policy", "rollback", "--to", "2"]), 4, "saf");
}

#[test]
fn a_pinned_plugin_is_not_replaced() {
    let daemon = with_plugin("sjf", "order = \"site.wasm\"");
    let digest = daemon.json(&["policy", "status"])["active"][0]["digest"].clone();
    daemon.replace(
        "config.toml",
        policy(&format!("order = {{ use = \"site.wasm\", digest = {digest} }}")),
    );
    daemon.replace("site.wasm", bundled("saf"));
    assert_eq!(refusal(&daemon, "is pinned to")["active"][0]["digest"], digest);
}

#[test]
fn a_bad_configuration_keeps_a_daemon_from_starting() {
    for (lines, words) in
        [("ordre = \"sjf\"", "did you mean `order`?"), ("order = \"sjff\"", "did you mean `sjf`?")]
    {
        Finished::from(Daemon::stopped(&policy(lines)).serve().output().unwrap())
            .complains(2, words);
    }
}

#[test]
fn the_cluster_can_grow_under_running_jobs() {
    let daemon = Daemon::with(TWO_CORES);
    fill(&daemon);
    daemon.replace("config.toml", TWO_CORES.replace("node=1", "node=2"));
    daemon.reaches("running succeeded succeeded");
}

#[test]
fn try_and_shadow_show_who_would_move_and_change_nothing() {
    let daemon = with_plugin("sjf", "[shadow]\norder = \"sjf\"");
    fill(&daemon);
    let tried = daemon.json(&["policy", "try", "--order", "site.wasm"]);
    let shadow = daemon
        .status_when("the shadow has seen both", |status| status["shadow"]["later"] == 1)["shadow"]
        .take();
    for comparison in [tried, shadow] {
        assert_eq!(
            json!([comparison["earlier"], comparison["later"], comparison["mean_shift"]]),
            json!([1, 1, -50.0])
        );
        assert_eq!(column(&comparison["moves"], "id"), "3 2");
    }
    daemon
        .run(&["policy", "try", "--order", &rogue(), "--set=order.misdeed=trap"])
        .complains(1, "the rogue gave up");
    check(&daemon.json(&["policy", "status"]), 1, "fifo");
    assert_eq!(daemon.explained("2", "planned")["rank"], 1);
}

#[test]
fn a_captured_moment_plans_as_the_daemon_does() {
    let daemon = with_plugin("sjf", "order = \"site.wasm\"");
    fill(&daemon);
    daemon.ok(&["cancel", &daemon.submit(&["--hold"], &["true"])]);
    daemon.explained(&daemon.submit(&["--after", "4"], &["true"]), "blocked");
    daemon.write("now.json", daemon.ok(&["capture"]));
    std::fs::remove_file(daemon.path("site.wasm")).unwrap();
    let start = |job| daemon.explained(job, "planned")["predicted_start"].clone();
    assert_eq!(
        outline(&daemon.json(&["plan", "now.json"])),
        format!("2@{}:0-1, 3@{}:0-1, 5 blocked", start("2"), start("3"))
    );
}

#[test]
fn a_policy_that_fails_in_office_is_captured_replaced_and_set_aside() {
    let daemon = Daemon::with(&policy(&format!(
        "order = {{ use = {:?}, misdeed = \"trap\", trigger = 777 }}\n[limits]\nset_aside_for = \"1h\"",
        rogue()
    )));
    daemon.submit(&["-t", "777"], &UNTIL_GO);
    daemon.reaches("running");
    (0..5).for_each(|_| drop(daemon.ok(&["wait", &daemon.submit(&[], &["true"])])));
    let status = daemon.json(&["policy", "status"]);
    assert!(
        status["active"][0]["faults"] == 3 && status["active"][0]["set_aside_until"].is_i64(),
        "{status}"
    );
    assert!(daemon.ok(&["policy", "status"]).contains("SET ASIDE"));
    let status = daemon
        .status_when("there is a capture", |status| status["last_fault"]["capture"].is_string());
    let replayed = daemon.json(&["plan", status["last_fault"]["capture"].as_str().unwrap()]);
    assert_eq!(list(&replayed["faults"]), [status["last_fault"]["fault"].clone()]);
}

#[test]
fn a_paused_queue_stays_paused_until_it_is_resumed() {
    let mut daemon = Daemon::with(&policy(&format!(
        "on_failure = \"pause\"\norder = {{ use = {:?}, misdeed = \"trap\", trigger = 777 }}",
        rogue()
    )));
    fill(&daemon);
    daemon.explained("3", "paused");
    daemon.write("go", "");
    daemon.reaches("succeeded waiting waiting");
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.explained("3", "paused");
    daemon.ok(&["resume", "--queue", "default"]);
    daemon.reaches("succeeded succeeded succeeded");
}

#[test]
fn queries_are_answered_while_a_policy_hangs() {
    let daemon = Daemon::with(&policy(&format!(
        "order = {{ use = {:?}, misdeed = \"loop\", tag = 1 }}\n[limits]\ntime = \"1h\"",
        rogue()
    )));
    daemon.submit(&[], &["true"]);
    eventually("the policy has been called", || daemon.read("daemon.log").contains("signed order"));
    for query in
        [&["jobs"][..], &["explain", "1"], &["nodes"], &["policy", "status"], &["logs", "1"]]
    {
        daemon.ok(query);
    }
    assert_eq!((daemon.states().as_str(), daemon.http("GET /metrics", "").0), ("waiting", 200));
}

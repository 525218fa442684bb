//! What an admin does around a daemon: checking a configuration, and backing up the state.

use nix::sys::signal::Signal;

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, bundled, shell};
use crate::support::{Finished, Folder, column, list, rogue};

#[test]
fn a_configuration_is_checked_down_to_a_trial_and_nothing_is_applied() {
    let folder = Folder::new();
    let check = |config: &str| folder.write("c.toml", config).run(&["config", "check", "c.toml"]);
    let gap =
        "quotas = [{ project = 'p', user = 'u1', max_jobs = 1 }, { user = '/', max_jobs = 1 }]";
    check(gap).complains(0, "warning: ");
    let mistakes = [
        ("admin = []".into(), "did you mean `admins`?"),
        ("policy.order = 'gone.wasm'".into(), "gone.wasm`: cannot be read"),
        ("shadow.place = { use = 'easy', depth = 1 }".into(), "unknown setting `depth`"),
        ("tcp = { listen = '127.0.0.1:0', token_file = 'token' }".into(), "token: cannot be read"),
        (
            format!("policy.order = {{ use = '{}', misdeed = 'nan' }}", rogue()),
            "c.toml: in a trial",
        ),
    ];
    for (config, words) in mistakes {
        check(&config).complains(2, words);
    }
    assert!(!folder.path("state").exists());
}

#[test]
fn a_backup_of_a_busy_daemon_restores_its_jobs_and_its_policies() {
    let mut daemon = Daemon::stopped(&format!("policy.order = 'site.wasm'\n{TWO_CORES}"));
    daemon.write("site.wasm", bundled("sjf"));
    daemon.start();
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
    daemon.submit(&[], &UNTIL_GO);
    daemon.submit(&["--hold", "--after", "1"], &shell("echo restored"));
    daemon.reaches("succeeded running held");
    std::thread::scope(|scope| {
        let submit = || {
            daemon.http("POST /v1/jobs", r#"{"command": ["true"], "hold": true, "array": "1-7"}"#)
        };
        scope.spawn(move || (0..200).for_each(|_| assert_eq!(submit().0, 201)));
        daemon.ok(&["backup", "copies/monday"]);
    });
    daemon.run(&["backup", "copies/monday"]).complains(2, "exists already");
    let policies = column(&daemon.json(&["policy", "status"])["active"], "digest");

    daemon.stop_with(Signal::SIGKILL);
    std::fs::remove_file(daemon.path("site.wasm")).unwrap();
    std::fs::rename(daemon.path("state"), daemon.path("wreck")).unwrap();
    std::fs::rename(daemon.path("copies/monday"), daemon.path("state")).unwrap();
    daemon.start();
    assert_eq!(column(&daemon.json(&["policy", "status"])["active"], "digest"), policies);
    daemon.ok(&["resume", "--queue", "default"]);
    daemon.ok(&["release", "3"]);
    daemon.ok(&["wait", "3"]);
    assert_eq!(daemon.ok(&["logs", "3"]), "restored");
    assert!(daemon.states().starts_with("succeeded lost succeeded"));
    assert_eq!(list(&daemon.json(&["jobs"])).len() % 7, 0, "an array is there whole or not at all");
}

/// Puts the backup's database in place of the live one, and keeps the keeper and its journal.
fn restore_database(daemon: &mut Daemon) {
    daemon.stop_with(Signal::SIGTERM);
    std::fs::copy(daemon.path("copy/state.db"), daemon.path("state/state.db")).unwrap();
    daemon.start();
}

#[test]
fn a_restored_backup_runs_nothing_twice_and_reuses_no_id() {
    let mut daemon = Daemon::with(&format!("{TWO_CORES}[queues.other]"));
    let note = "echo $SLOTWISE_JOB_ID >> runs";
    daemon.submit(&["--retries", "1"], &shell(&format!("{note}; {}", UNTIL_GO[3])));
    daemon.submit(&["--after", "1"], &shell(note));
    daemon.submit(&["--at", "now+5"], &shell(note));
    daemon.ok(&["backup", "copy"]);
    daemon.reaches("running waiting succeeded");
    daemon.write("go", "");
    daemon.reaches("succeeded succeeded succeeded");
    let new_id = |daemon: &Daemon| daemon.submit(&["--hold"], &["true"]).parse::<u64>().unwrap();
    let mut last_id = new_id(&daemon);

    for _ in 0..2 {
        restore_database(&mut daemon);
        daemon.reaches("waiting waiting cancelled");
        daemon.stop_with(Signal::SIGKILL);
        daemon.start();
        let earlier = std::mem::replace(&mut last_id, new_id(&daemon));
        assert!(earlier < last_id, "{last_id} follows {earlier}");
    }
    let way_on = "`slotwise resume --queue default`";
    assert!(daemon.explained("1", "paused")["reason"].as_str().unwrap().contains(way_on));
    let paused = &daemon.json(&["policy", "status"])["paused"];
    assert!(paused["other"].as_str().unwrap().contains("restored from a backup"));
    assert!(daemon.read("daemon.log").contains("these queues are drained: default, other"));
    assert_eq!(daemon.read("runs"), "1\n3\n2\n");

    daemon.ok(&["resume", "--queue", "default"]);
    daemon.ok(&["release", &last_id.to_string()]);
    daemon.reaches("succeeded succeeded cancelled succeeded");
    daemon.ok(&["simulate", "state"]);
}

#[test]
fn a_backup_beside_the_log_of_another_database_is_refused() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.ok(&["backup", "copy"]);
    daemon.submit(&["--hold"], &["true"]);
    daemon.stop_with(Signal::SIGKILL);
    std::fs::copy(daemon.path("copy/state.db"), daemon.path("state/state.db")).unwrap();
    Finished::from(daemon.serve().output().unwrap()).complains(2, "state.db-wal is the log of");
}

#[test]
fn a_backup_needs_a_state() {
    let folder = Folder::new();
    folder.run(&["backup", "copy"]).complains(2, "state.db: cannot be read");
    assert!(!folder.path("copy").exists());
}

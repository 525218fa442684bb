//! What an admin does around a daemon: checking a configuration, and backing up the state.

use nix::sys::signal::Signal;

use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, bundled, shell};
use crate::support::{Folder, column, list, rogue};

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
    daemon.ok(&["release", "3"]);
    daemon.ok(&["wait", "3"]);
    assert_eq!(daemon.ok(&["logs", "3"]), "restored");
    assert!(daemon.states().starts_with("succeeded lost succeeded"));
    assert_eq!(list(&daemon.json(&["jobs"])).len() % 7, 0, "an array is there whole or not at all");
}

#[test]
fn a_backup_needs_a_state() {
    let folder = Folder::new();
    folder.run(&["backup", "copy"]).complains(2, "state.db: cannot be read");
    assert!(!folder.path("copy").exists());
}

//! What each release made, in `tests/released`, still loads and means the same.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::daemon::Daemon;
use crate::support::{column, list, settles, workspace};

/// Measurements, paths, messages and the digests of bundled plugins only have to keep their kind.
/// So does the generation, since the copy has its plugins at new paths.
const FREE: [&str; 12] = [
    "generation",
    "cycle_seconds",
    "seconds",
    "calls",
    "memory_bytes",
    "growth",
    "output",
    "source",
    "use",
    "reason",
    "changes",
    "digest",
];

/// A copy of each release's folder, with no daemon running yet.
fn releases() -> Vec<Daemon> {
    let copy = |release: PathBuf| {
        let daemon = Daemon::stopped("");
        let mut cp = Command::new("cp");
        cp.args(["-r", "--no-preserve=mode"]).arg(release.join(".")).arg(daemon.path(""));
        assert!(cp.status().unwrap().success());
        assert!(daemon.path("state/state.db").exists());
        daemon
    };
    let entries = std::fs::read_dir(workspace("tests/released")).unwrap();
    let releases =
        Vec::from_iter(entries.map(|it| it.unwrap().path()).filter(|it| it.is_dir()).map(copy));
    assert!(!releases.is_empty());
    releases
}

/// Where `now` lacks or contradicts something of `then`. It may have more keys and entries.
fn loss(then: &Value, now: &Value, is_free: bool) -> Option<String> {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().find_map(|(key, then)| {
            let Some(now) = now.get(key) else { return Some(format!(".{key} is gone")) };
            loss(then, now, is_free || FREE.contains(&key.as_str()))
                .map(|rest| format!(".{key}{rest}"))
        }),
        (Value::Array(then), Value::Array(now)) if then.len() <= now.len() => {
            let mut pairs = then.iter().zip(now).enumerate();
            pairs.find_map(|(at, (then, now))| Some(format!("[{at}]{}", loss(then, now, is_free)?)))
        }
        _ if is_free && std::mem::discriminant(then) == std::mem::discriminant(now) => None,
        _ => (then != now).then(|| format!(" was {then}, and is {now}")),
    }
}

#[track_caller]
fn answers_as_it_did(daemon: &Daemon, file: &str) {
    for record in list(&serde_json::from_str(&daemon.read(file)).unwrap()) {
        let question = record["question"].as_str().unwrap();
        let ask = || match question.starts_with("GET ") {
            true => serde_json::from_str(&daemon.http(question, "").1).unwrap(),
            false => daemon.json(&Vec::from_iter(question.split(' '))),
        };
        // Reasons come with the first forecast.
        settles(question, "", || loss(&record["answer"], &ask(), false).unwrap_or_default());
    }
}

#[test]
fn more_keys_are_no_loss_but_fewer_or_changed_ones_are() {
    let then = json!({"a": [{"b": 1}], "cycle_seconds": 0.1});
    let lost = |now| loss(&then, &now, false).unwrap_or_default();
    assert_eq!(lost(json!({"a": [{"b": 1, "c": 2}], "cycle_seconds": 7})), "");
    assert_eq!(lost(json!({"a": [{"b": 2}], "cycle_seconds": 7})), ".a[0].b was 1, and is 2");
    assert_eq!(lost(json!({"a": [{"b": 1}]})), ".cycle_seconds is gone");
}

#[test]
fn its_plugins_decide_as_they_did() {
    for release in releases() {
        release.run(&["test", "scenarios"]).exits(0);
    }
}

#[test]
fn its_configurations_load() {
    for release in releases() {
        for file in std::fs::read_dir(release.path("configurations")).unwrap() {
            release.run(&["config", "check", file.unwrap().path().to_str().unwrap()]).exits(0);
        }
    }
}

#[test]
fn its_commands_print_all_that_they_did() {
    for release in releases() {
        answers_as_it_did(&release, "answers/commands.json");
    }
}

#[test]
fn its_state_is_replayed_before_any_daemon_has_migrated_it() {
    for release in releases() {
        let before = std::fs::read(release.path("state/state.db")).unwrap();
        assert!(release.json(&["simulate", "state"])["jobs"].as_u64() > Some(0));
        assert!(std::fs::read(release.path("state/state.db")).unwrap() == before);
    }
}

#[test]
fn a_backup_of_its_state_is_recognised() {
    for mut daemon in releases() {
        // Every release has made its backups so, with nothing added.
        daemon.ok(&["backup", "copy"]);
        std::fs::remove_dir_all(daemon.path("state")).unwrap();
        std::fs::rename(daemon.path("copy"), daemon.path("state")).unwrap();
        daemon.start();
        let paused = &daemon.json(&["policy", "status"])["paused"];
        assert!(paused["default"].as_str().unwrap().contains("restored from a backup"));
        assert_eq!(paused["batch"], "an admin drained it");
    }
}

#[test]
fn its_state_opens_whole_and_carries_on() {
    for mut daemon in releases() {
        daemon.start();
        answers_as_it_did(&daemon, "answers/daemon.json");

        // The first generation has a plugin that is only in the state.
        daemon.ok(&["policy", "rollback", "--to", "1"]);
        assert!(column(&daemon.json(&["policy", "status"])["active"], "name").contains("sjf"));
        // An admin drained that queue, so the swap must not have resumed it.
        assert!(daemon.json(&["policy", "status"])["paused"]["batch"].is_string());
        let jobs = daemon.json(&["jobs", "--all"]);
        let id = daemon.submit(&[], &["true"]);
        assert_eq!(id, (list(&jobs).len() + 1).to_string());
        daemon.ok(&["wait", &id]);
        // The stored jobs are root's.
        if nix::unistd::geteuid().is_root() {
            let held =
                list(&jobs).iter().find(|job| job["name"] == "kept").unwrap()["id"].to_string();
            daemon.ok(&["release", &held]);
            daemon.ok(&["wait", &held]);
            assert_eq!(daemon.ok(&["logs", &held]), "with its environment");
        }
    }
}

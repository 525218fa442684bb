//! A state folder that is full, or that someone has taken things from.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::access::{OWNER, open_house, run_as};
use crate::daemon::{Daemon, TWO_CORES, UNTIL_GO, shell};
use crate::support::{Finished, eventually, settles};

fn mode(daemon: &Daemon, name: &str) -> String {
    fs::metadata(daemon.path(name)).map_or("none".into(), |it| format!("{:o}", it.mode() & 0o777))
}

#[track_caller]
fn troubles_become(daemon: &Daemon, kinds: &str) {
    settles("the troubles", kinds, || {
        let health: Value = serde_json::from_str(&daemon.http("GET /health", "").1).unwrap();
        Vec::from_iter(health["troubles"].as_object().unwrap().keys().cloned()).join(" ")
    });
}

#[test]
fn what_is_removed_comes_back_with_its_mode() {
    let daemon = Daemon::with(TWO_CORES);
    fs::remove_file(daemon.path("state/lock")).unwrap();
    Finished::from(daemon.serve().output().unwrap()).complains(2, "another daemon");
    let names = ["slotwise.sock", "lock", "logs", "captures", "components", "reserve"];
    for name in names {
        fs::rename(daemon.path("state").join(name), daemon.path(name)).unwrap();
    }
    settles("the modes", "666 600 711 700 755 700", || {
        names.map(|name| mode(&daemon, &format!("state/{name}"))).join(" ")
    });
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
}

#[test]
fn a_database_that_is_removed_is_written_back() {
    for name in ["state/state.db", "state/state.db-wal"] {
        let mut daemon = Daemon::with(TWO_CORES);
        daemon.submit(&["--hold"], &["true"]);
        fs::remove_file(daemon.path(name)).unwrap();
        eventually("it is back", || daemon.read("daemon.log").contains("has been written again"));
        daemon.submit(&["--hold"], &["true"]);
        assert_eq!(daemon.states(), "held held");
        daemon.stop_with(Signal::SIGKILL);
        daemon.start();
        daemon.ok(&["release", "1", "2"]);
        daemon.reaches("succeeded succeeded");
    }
}

#[test]
fn the_keeper_still_mends_its_folder_after_the_database_was_written_back() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.submit(&[], &crate::daemon::UNTIL_GO);
    daemon.reaches("running");
    fs::remove_file(daemon.path("state/state.db-wal")).unwrap();
    eventually("it is back", || daemon.read("daemon.log").contains("has been written again"));
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
    fs::remove_dir_all(daemon.path("state/keeper")).unwrap();
    eventually("the keeper's folder is back", || daemon.path("state/keeper/lock").exists());
    daemon.stop_with(Signal::SIGKILL);
    daemon.start();
    daemon.write("go", "");
    daemon.reaches("succeeded succeeded");
}

#[test]
fn jobs_wait_while_a_link_leads_nowhere_and_its_target_keeps_its_mode() {
    let mut daemon = Daemon::with(TWO_CORES);
    daemon.ok(&["drain", "--queue", "default"]);
    daemon.submit(&[], &shell("echo ran"));
    daemon.stop_with(Signal::SIGTERM);
    fs::rename(daemon.path("state/logs"), daemon.path("shared")).unwrap();
    fs::set_permissions(daemon.path("shared"), Permissions::from_mode(0o775)).unwrap();
    symlink(daemon.path("shared"), daemon.path("state/logs")).unwrap();
    daemon.start();
    fs::rename(daemon.path("shared"), daemon.path("unmounted")).unwrap();
    troubles_become(&daemon, "folder");
    daemon.ok(&["resume", "--queue", "default"]);
    daemon.try_submit(&[], &["true"]).complains(1, "logs is neither a folder nor a link to one");
    eventually("the job is told", || daemon.ok(&["explain", "1"]).contains("nor a link to one"));
    fs::rename(daemon.path("unmounted"), daemon.path("shared")).unwrap();
    daemon.reaches("succeeded");
    assert_eq!((daemon.ok(&["logs", "1"]), mode(&daemon, "shared")), ("ran".into(), "775".into()));
}

#[test]
fn another_users_jobs_run_after_the_logs_are_removed() {
    let Some(mut daemon) = open_house() else { return };
    daemon.start();
    run_as(&daemon, OWNER, &["submit", "--hold", "true"]).exits(0);
    fs::remove_dir_all(daemon.path("state/logs")).unwrap();
    daemon.ok(&["release", "1"]);
    daemon.reaches("succeeded");
}

/// A daemon whose state is on a disk of this kind, which only the daemon and its jobs can see.
fn with_disk(options: &str) -> Option<Daemon> {
    let mut daemon = Daemon::stopped(TWO_CORES);
    if !Command::new("unshare")
        .args(["--mount", "true"])
        .output()
        .is_ok_and(|it| it.status.success())
    {
        assert!(std::env::var_os("CI").is_none(), "CI must be able to mount");
        eprintln!("skipped: a small disk needs root");
        return None;
    }
    let (serve, mut command) = (daemon.serve(), Command::new("unshare"));
    let line = format!("mount -t tmpfs -o {options},mode=755 none disk && exec \"$@\"");
    command
        .args(["--mount", "sh", "-c", &line, "sh"])
        .arg(serve.get_program())
        .args(serve.get_args());
    command.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("SLOTWISE_STATE", daemon.path("disk")).current_dir(daemon.path(""));
    fs::create_dir(daemon.path("disk")).unwrap();
    daemon.start_seen_through_proc(command, "disk");
    Some(daemon)
}

#[test]
fn a_disk_without_blocks_or_inodes_fails_no_job_and_cancel_still_works() {
    let fillers = [
        ("size=32m", "cat /dev/zero > disk/filler/all", "almost full"),
        ("nr_inodes=200", "seq 200 | (cd disk/filler; xargs touch)", "almost out of inodes"),
    ];
    for (options, fill, words) in fillers {
        let Some(daemon) = with_disk(options) else { return };
        let hog = format!("mkdir disk/filler; {fill}; touch full; {}", UNTIL_GO[3]);
        daemon.submit(&["--hold", "-l", "core=2"], &shell(&hog));
        daemon.submit(&["--after-any", "1", "--array", "1-3"], &shell("echo ran"));
        daemon.ok(&["release", "1"]);
        eventually("it is full", || daemon.path("full").exists());
        troubles_become(&daemon, "room");
        daemon.try_submit(&[], &["true"]).complains(1, words);
        daemon.ok(&["cancel", "1"]);
        daemon.reaches("cancelled waiting waiting waiting");
        eventually("the jobs are told", || daemon.ok(&["explain", "2"]).contains(words));
        fs::remove_dir_all(daemon.path("state/filler")).unwrap();
        daemon.reaches("cancelled succeeded succeeded succeeded");
        troubles_become(&daemon, "");
    }
}

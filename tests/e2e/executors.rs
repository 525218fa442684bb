//! A daemon, its keeper and their jobs: none of them holds up the others.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::daemon::{Daemon, PRINT_KEEPER, TWO_CORES, UNTIL_GO, shell};
use crate::support::{column, eventually, is_alive};

const MANY_CORES: &str = "[[cluster]]\nshape = \"node=16/core=64\"\n";

/// A process that is stopped for as long as this lives.
struct Stopped(Pid);

impl Stopped {
    fn new(process: Pid) -> Self {
        kill(process, Signal::SIGSTOP).unwrap();
        Self(process)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        kill(self.0, Signal::SIGCONT).unwrap();
    }
}

/// Starts a job that runs until `go` and writes its process id to `pid`. Returns its keeper.
fn start_a_job(daemon: &Daemon, flags: &[&str]) -> Pid {
    let line = format!("echo $$ >> pid; {PRINT_KEEPER} > keeper; {}", UNTIL_GO[3]);
    daemon.submit(flags, &shell(&line));
    eventually("it has begun", || daemon.read("keeper").ends_with('\n'));
    Pid::from_raw(daemon.read("keeper").trim().parse().unwrap())
}

fn peak_mib(process: Pid) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}

/// Submits an array whose environment has 0.9 MB.
fn submit_large(daemon: &Daemon, array: &str, line: &str) {
    let env =
        serde_json::Map::from_iter((0..9).map(|n| (format!("V{n}"), json!("x".repeat(100_000)))));
    let folder = daemon.path("");
    let job =
        json!({"command": ["/bin/sh", "-c", line], "folder": folder, "array": array, "env": env});
    assert_eq!(daemon.http("POST /v1/jobs", &job.to_string()).0, 201);
}

#[test]
fn a_stopped_keeper_holds_up_no_client_and_catches_up_afterwards() {
    let mut daemon = Daemon::with(MANY_CORES);
    let stopped = Stopped::new(start_a_job(&daemon, &[]));
    submit_large(&daemon, "1-2", "echo ran >> runs");
    eventually("it says so", || daemon.http("GET /health", "").0 == 503);
    assert!(daemon.http("GET /health", "").1.contains("the keeper process does not answer"));
    daemon.ok(&["cancel", "1"]);
    daemon.stop_with(Signal::SIGTERM);
    daemon.start();
    daemon.submit(&[], &shell("echo ran >> runs"));
    eventually("it says so again", || daemon.http("GET /health", "").0 == 503);
    drop(stopped);
    daemon.reaches("cancelled succeeded succeeded succeeded");
    assert_eq!((daemon.http("GET /health", "").0, daemon.read("runs").lines().count()), (200, 3));
}

#[test]
fn a_stop_overtakes_the_launches_that_wait_and_calls_off_its_own() {
    let daemon = Daemon::with(MANY_CORES);
    let stopped = Stopped::new(start_a_job(&daemon, &[]));
    // Its environment fills the socket, so that all of its launches wait in the daemon.
    submit_large(&daemon, "1-50", "echo $SLOTWISE_TASK >> runs");
    daemon.ok(&["cancel", "1", "2.50"]);
    drop(stopped);
    daemon.reaches(&format!("cancelled {}cancelled", "succeeded ".repeat(49)));
    assert_eq!(daemon.read("runs").lines().count(), 49);
}

#[test]
fn a_walltime_holds_while_the_daemon_is_stopped_and_reads_no_exits() {
    let daemon = Daemon::with(MANY_CORES);
    let gate = fs::File::create(daemon.path("gate")).unwrap();
    gate.lock().unwrap();
    // More exits than the socket holds, if each is written by itself.
    daemon.submit(&["--array", "1-600"], &["--", "flock", "--shared", "gate", "true"]);
    start_a_job(&daemon, &["-t", "4"]);
    let stopped = Stopped::new(daemon.pid());
    drop(gate);
    eventually("the job is stopped", || !is_alive(&daemon.read("pid")));
    drop(stopped);
    daemon.reaches(&format!("{}timed-out", "succeeded ".repeat(600)));
}

/// While a file is leased, running it waits as it would on a mount that hangs.
#[test]
fn a_job_that_hangs_before_its_program_runs_holds_up_no_other() {
    let daemon = Daemon::with(MANY_CORES);
    fs::copy("/bin/true", daemon.path("leased")).unwrap();
    let lease = "$SIG{IO} = 'IGNORE'; open F, '<', 'leased'; fcntl(F, 1024, 1) or die $!;
        open G, '>', 'held'; sleep 1 while -e 'held'";
    daemon.submit(&[], &["--", "perl", "-e", lease]);
    eventually("it is leased", || daemon.path("held").exists());
    daemon.submit(&[], &["./leased"]);
    daemon.submit(&["-t", "1"], &["./leased"]);
    daemon.submit(&[], &["true"]);
    daemon.reaches("running running timed-out succeeded");
    daemon.ok(&["cancel", "2"]);
    daemon.reaches("running cancelled timed-out succeeded");
}

#[test]
fn a_pipe_as_output_folder_or_program_fails_only_its_job() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
    let output = format!("state/logs/{}/2.out", nix::unistd::geteuid());
    for name in ["pipe", &output] {
        nix::unistd::mkfifo(&daemon.path(name), nix::sys::stat::Mode::S_IRWXU).unwrap();
    }
    daemon.submit(&[], &["true"]);
    let job = json!({"command": ["true"], "folder": daemon.path("pipe")});
    assert_eq!(daemon.http("POST /v1/jobs", &job.to_string()).0, 201);
    daemon.submit(&[], &["./pipe"]);
    daemon.submit(&[], &["true"]);
    daemon.reaches("succeeded failed failed failed succeeded");
    let reasons = column(&daemon.json(&["jobs", "--all"]), "reason");
    for words in ["its output cannot be written", "it may not enter", "`./pipe` cannot be run"] {
        assert!(reasons.contains(words), "{reasons}");
    }
}

#[test]
fn the_tasks_of_an_array_share_one_copy_of_its_environment() {
    let daemon = Daemon::with(MANY_CORES);
    let keeper = start_a_job(&daemon, &[]);
    let before = [daemon.pid(), keeper].map(peak_mib);
    submit_large(&daemon, "1-200", "test ${#V8} = 100000");
    daemon.ok(&["wait", "2"]);
    let after = [daemon.pid(), keeper].map(peak_mib);
    assert!(after[0] < before[0] + 100 && after[1] < before[1] + 100, "{before:?} to {after:?}");
    assert!(fs::metadata(daemon.path("state/keeper/journal")).unwrap().len() < 200_000);
}

#[test]
fn a_keeper_puts_back_its_socket_and_its_folder_and_no_job_runs_twice() {
    let mut daemon = Daemon::with(TWO_CORES);
    start_a_job(&daemon, &["--retries", "1"]);
    fs::remove_file(daemon.path("state/keeper/socket")).unwrap();
    daemon.stop_with(Signal::SIGTERM);
    daemon.start();
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
    daemon.stop_with(Signal::SIGTERM);
    fs::rename(daemon.path("state/keeper"), daemon.path("gone")).unwrap();
    eventually("the folder is back", || daemon.path("state/keeper/journal").exists());
    let mode = fs::metadata(daemon.path("state/keeper")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);
    fs::rename(daemon.path("state/keeper"), daemon.path("gone-again")).unwrap();
    daemon.start();
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
    daemon.write("go", "");
    daemon.reaches("succeeded succeeded succeeded");
    assert_eq!(daemon.read("pid").lines().count(), 1);
}

#[test]
fn a_job_whose_output_cannot_be_made_waits_and_uses_no_retry() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.submit(&["--hold"], &["echo", "ran"]);
    let output = daemon.path(&format!("state/logs/{}/1.out", nix::unistd::geteuid()));
    symlink("missing/1.out", &output).unwrap();
    daemon.ok(&["release", "1"]);
    daemon.explained("1", "retry-pause");
    assert!(daemon.read("daemon.log").contains("job 1 did not start, and waits again: its output"));
    fs::remove_file(output).unwrap();
    daemon.ok(&["wait", "1"]);
    assert_eq!(column(&daemon.json(&["jobs", "--all"]), "attempts"), "1");
}

#[test]
fn retries_are_capped_and_a_job_that_fails_at_once_pauses_between_them() {
    let daemon = Daemon::with(TWO_CORES);
    daemon.try_submit(&["--retries", "1001"], &["false"]).complains(2, "`retries` is at most 1000");
    daemon.submit(&["--retries", "1000", "-l", "core=2"], &["false"]);
    daemon.explained("1", "retry-pause");
    daemon.ok(&["wait", &daemon.submit(&[], &["true"])]);
    assert!(daemon.json(&["jobs"])[0]["attempts"].as_u64().unwrap() < 12);
}

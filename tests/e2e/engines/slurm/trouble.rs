//! Neither Slurm's commands nor the disk hold up what does not need them.

use nix::sys::signal::Signal;

use super::{GATED, serve_with_squeue, sh, slurm_says};
use crate::daemon::{Daemon, UNTIL_GO};
use crate::support::eventually;

/// Its `squeue` hangs while `hang` exists.
fn with_a_running_job() -> Daemon {
    GATED.boot();
    let daemon = serve_with_squeue(
        r#"while test -e hang; do mkdir -p hanging; sleep 0.05; done; $real "$@""#,
    );
    daemon.has_health(200);
    daemon.submit(&[], &UNTIL_GO);
    daemon.reaches("running");
    daemon
}

#[test]
#[ignore = "needs Slurm"]
fn a_command_that_hangs_holds_up_no_client() {
    let mut daemon = with_a_running_job();
    daemon.write("hang", "");
    eventually("it hangs", || daemon.path("hanging").exists());
    daemon.submit(&["--hold"], &["true"]);
    daemon.ok(&["cancel", "1", "2"]);
    assert_eq!(daemon.states(), "running cancelled");
    daemon.stop_with(Signal::SIGTERM);
}

/// A limit on the size of the daemon's files fails its writes as a full disk does.
#[test]
#[ignore = "needs Slurm"]
fn with_a_full_disk_cancel_reaches_slurm() {
    let daemon = with_a_running_job();
    let limit = |bytes: &str| sh(&format!("prlimit --pid={} --fsize={bytes}:", daemon.pid()));
    limit("0");
    daemon.run(&["cancel", "1"]).complains(1, "The change is made");
    slurm_says("1", "%T", "CANCELLED");
    limit("unlimited");
    daemon.reaches("cancelled");
}

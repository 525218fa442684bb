//! Against real engines. `cargo xtask test-engine` starts one, and runs its tests one at a time.

mod kubernetes;
mod oar;
mod slurm;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::daemon::Daemon;
use crate::support::{Finished, eventually};

fn engine_path(name: &str) -> PathBuf {
    let folder =
        std::env::var_os("ENGINE_FOLDER").expect("run this with `cargo xtask test-engine`");
    PathBuf::from(folder).join(name)
}

/// One of the actions of the engine's script.
#[track_caller]
fn engine(action: &str) {
    let mut script = Command::new(std::env::var_os("ENGINE").unwrap());
    assert!(
        script.arg(action).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success()
    );
}

/// Runs a line of bash, and returns what it printed.
#[track_caller]
fn sh(line: &str) -> String {
    let output = Command::new("bash")
        .args(["-eo", "pipefail", "-c", line])
        .current_dir(engine_path(""))
        .output();
    Finished::from(output.unwrap()).exits(0).stdout.trim().into()
}

#[track_caller]
fn prints(line: &str, expected: &str) {
    crate::support::settles(line, expected, || sh(line));
}

impl Daemon {
    #[track_caller]
    fn has_health(&self, status: u16) {
        eventually(&format!("the health is {status}"), || self.http("GET /health", "").0 == status);
    }

    /// Adds lines in front of the configuration, and waits for the generation that they make.
    #[track_caller]
    fn reconfigure(&self, lines: &str) {
        self.replace("config.toml", format!("{lines}\n{}", self.read("config.toml")));
        self.ok(&["policy", "reload"]);
    }
}

#[test]
fn an_engine_that_cannot_be_reached_is_reported_and_takes_no_jobs() {
    let daemon = Daemon::with("[engine]\nuse = 'kubernetes'\nkubeconfig = 'missing.conf'");
    daemon.status_when("it names the file", |status| {
        status["warnings"].to_string().contains("missing.conf")
    });
    daemon.has_health(503);
    daemon.try_submit(&[], &["--", "true"]).complains(1, "a job is a pod");
    daemon.replace("config.toml", "[engine]\nuse = 'slurm'\npartition = 'main'");
    daemon.run(&["policy", "reload"]).complains(1, "only with a restart");
}

#[test]
fn mistakes_in_the_engine_table_are_named() {
    for (config, complaint) in [
        ("[engine]\nuse = 'slurn'", "did you mean `slurm`?"),
        ("[engine]\nuse = 'slurm'\nmode = 'place'", "missing key `partition`"),
        ("[engine]\nuse = 'slurm'\nmode = 'wach'", "did you mean `watch`?"),
        ("[engine]\nuse = 'slurm'\nqueues.debug = 'short'", "there is no queue `short`"),
        ("[engine]\nuse = 'slurm'\npartition = 'a'\ngates.b = 'gpu'", "there is no queue `gpu`"),
        ("[engine]\nuse = 'slurm'\npartition = 'a'\ngates.a = 'default'", "jobs run there"),
        ("[engine]\nuse = 'kubernetes'\nlease_duration = 1", "give from 3s to 1h"),
        ("[engine]\nuse = 'kubernetes'\nlease_namespace = 'a/b'", "only small letters"),
        ("engine.use = 'kubernetes'\n[[cluster]]\nshape = 'node=1'", "drop `cluster`"),
    ] {
        Daemon::stopped(config).run(&["serve", "--config=config.toml"]).complains(2, complaint);
    }
}

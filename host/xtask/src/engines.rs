//! `cargo xtask test-engine`.

use std::path::Path;
use std::process::Command;

use clap::Args;

use crate::{build_release, cargo, succeed};

#[derive(Args)]
pub(crate) struct TestEngine {
    #[arg(value_parser = ["oar", "slurm", "slurm-22.05", "kubernetes"])]
    engine: String,
    /// Only the tests whose names begin with this
    #[arg(default_value = "")]
    test: String,
    /// Instead of testing, measure a release build against the engine's own scheduler
    #[arg(long)]
    measure: bool,
}

impl TestEngine {
    pub(crate) fn run(self, workspace: &Path) -> anyhow::Result<()> {
        let Self { engine, test, measure } = self;
        let within = workspace.join("tests/engines/within");
        succeed(Command::new(within.with_file_name("install")).arg(&engine))?;
        if measure {
            build_release(workspace, &["slotwise", "slotwise-bench"])?;
            let bench = workspace.join("target/release/slotwise-bench");
            return succeed(
                Command::new(within).arg(&engine).arg(bench).args(["--against", &engine]),
            );
        }
        // Cargo builds outside the namespaces, where there is a network, and runs the tests inside.
        let module = engine.split('-').next().unwrap_or_default();
        let runner = if module == "slurm" { within.with_file_name("apart") } else { within };
        let runner = format!("target.'cfg(unix)'.runner = [{runner:?}, {engine:?}]");
        let mut cargo = cargo(workspace);
        cargo.args(["test", "--workspace", "--test=e2e", "--config", &runner, "--"]);
        cargo.args(["--ignored", "--test-threads=1", &format!("engines::{module}::{test}")]);
        succeed(&mut cargo)
    }
}

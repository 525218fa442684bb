//! Chores of the workspace: `cargo xtask --help`.

mod plugins;

use std::path::Path;
use std::process::Command;

use anyhow::ensure;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Builds a release, and measures it
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Builds the bundled and the test plugins, and writes them into their `dist` folders
    Plugins {
        /// Write nothing, and fail if a committed component differs from its source
        #[arg(long)]
        check: bool,
    },
}

fn main() -> anyhow::Result<()> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
    match Chore::parse() {
        Chore::Bench { arguments } => bench(&workspace, &arguments),
        Chore::Plugins { check } => plugins::build(&workspace, check),
    }
}

fn bench(workspace: &Path, arguments: &[String]) -> anyhow::Result<()> {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--release", "--package=slotwise", "--package=slotwise-bench"]);
    ensure!(build.current_dir(workspace).status()?.success(), "the build failed");
    let mut bench = Command::new(workspace.join("target/release/slotwise-bench"));
    ensure!(bench.args(arguments).current_dir(workspace).status()?.success(), "a benchmark failed");
    Ok(())
}

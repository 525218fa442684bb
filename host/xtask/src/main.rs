//! Chores of the workspace: `cargo xtask --help`.

mod bench;
mod plugins;

use std::path::Path;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Chore {
    /// Builds a release, and measures the daemon
    Bench,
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
        Chore::Bench => bench::run(&workspace),
        Chore::Plugins { check } => plugins::build(&workspace, check),
    }
}

//! `slotwise plugin`.

mod build;
mod check;
mod list;
mod new;
mod progress;

use anyhow::Result;
use clap::Subcommand;

use crate::Status;

#[derive(Subcommand)]
pub(crate) enum Plugin {
    /// Start a plugin of your own, in Rust, C, Go, Python, JavaScript, TypeScript or Lua
    New(new::New),
    /// Compile a project into DIR/plugin.wasm, or check its policy.lua
    Build(build::Build),
    /// Put a plugin through generated clusters and queues; succeed only if it is fit to deploy
    Check(check::Check),
    /// List the bundled plugins and their settings
    List(list::List),
}

impl Plugin {
    pub(crate) fn execute(self) -> Result<Status> {
        match self {
            Self::New(new) => new.execute(),
            Self::Build(build) => build.execute(),
            Self::Check(check) => check.execute(),
            Self::List(list) => list.execute(),
        }
    }
}

//! `slotwise plugin`.

mod build;
mod list;
mod new;

use anyhow::Result;
use clap::Subcommand;

use crate::Status;

#[derive(Subcommand)]
pub(crate) enum Plugin {
    /// Start a plugin of your own, in Rust, Python, JavaScript or C
    New(new::New),
    /// Compile a project into DIR/plugin.wasm
    Build(build::Build),
    /// List the bundled plugins and their settings
    List(list::List),
}

impl Plugin {
    pub(crate) fn execute(self) -> Result<Status> {
        match self {
            Self::New(new) => new.execute(),
            Self::Build(build) => build.execute(),
            Self::List(list) => list.execute(),
        }
    }
}

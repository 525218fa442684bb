//! `slotwise plugin`.

mod list;

use anyhow::Result;
use clap::Subcommand;

use crate::Status;

#[derive(Subcommand)]
pub(crate) enum Plugin {
    /// List the bundled plugins and their settings
    List(list::List),
}

impl Plugin {
    pub(crate) fn execute(self) -> Result<Status> {
        match self {
            Self::List(list) => list.execute(),
        }
    }
}

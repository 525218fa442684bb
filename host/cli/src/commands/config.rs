//! `slotwise config check`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use slotwise_formats::text::printable;
use slotwise_sandbox::Sandbox;
use slotwise_server::StateFolder;

use crate::{Status, output};

#[derive(Subcommand)]
pub(crate) enum Config {
    /// Read a configuration, load its policies and try them, without applying anything
    Check {
        /// The configuration, in TOML or JSON
        file: PathBuf,
    },
}

impl Config {
    pub(crate) fn execute(self, folder: StateFolder) -> Result<Status> {
        let Self::Check { file } = self;
        let warnings = slotwise_server::check_config(&file, folder, Sandbox::usual_cache())?;
        for warning in &warnings {
            output::warning(warning);
        }
        let file = printable(&file.to_string_lossy());
        output::text(format_args!("{file} is sound, and its policies pass a trial."))?;
        Ok(Status::Success)
    }
}

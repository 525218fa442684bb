//! `slotwise backup`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use slotwise_formats::text::printable;
use slotwise_server::StateFolder;

use crate::{Status, output};

#[derive(Args)]
pub(crate) struct Backup {
    /// A new folder. To restore it, serve it as the state folder
    #[arg(value_name = "DIR")]
    to: PathBuf,
}

impl Backup {
    pub(crate) fn execute(self, folder: &StateFolder) -> Result<Status> {
        slotwise_server::back_up(folder, &self.to)?;
        let [from, to] = [folder.path(), &self.to].map(|path| printable(&path.to_string_lossy()));
        output::text(format_args!("{to} is a copy of {from}, without the output of jobs."))?;
        Ok(Status::Success)
    }
}

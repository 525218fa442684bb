//! `slotwise serve`, and the keeper process that it starts.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::Args;
use slotwise_engines::local::keeper;
use slotwise_sandbox::Sandbox;
use slotwise_server::{Options, StateFolder};

use crate::Status;

#[derive(Args)]
pub(crate) struct Serve {
    /// The configuration, which is watched for edits [default: this machine, default policies]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Serve {
    pub(crate) fn execute(self, folder: StateFolder) -> Result<Status> {
        // This path stays valid when an upgrade replaces the binary.
        let mut keeper = Command::new("/proc/self/exe");
        keeper.arg0("slotwise").args(["keeper", "--state"]).arg(folder.path());
        slotwise_server::serve(Options {
            folder,
            config_file: self.config,
            cache: Sandbox::usual_cache(),
            keeper,
        })?;
        Ok(Status::Success)
    }
}

pub(crate) fn keep(folder: &StateFolder) -> Result<Status> {
    keeper::keep(&folder.keeper(), &folder.database())?;
    Ok(Status::Success)
}

//! `slotwise import slurm`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use slotwise_engines::external::{ImportError, Purpose, SlurmSite};

use crate::{Status, output};

#[derive(Subcommand)]
pub(crate) enum Import {
    /// Print a configuration that describes a Slurm cluster, for replays of its history. It only reads
    Slurm {
        /// Reads this slurm.conf and the files beside it [default: ask the controller and slurmdbd]
        #[arg(long, value_name = "FILE")]
        conf: Option<PathBuf>,
        /// Adds a saved table of `sacctmgr --parsable2 show`: associations, QOS or users; repeat it
        #[arg(long, value_name = "FILE", requires = "conf")]
        sacctmgr: Vec<PathBuf>,
        /// Prints the configuration of a daemon that watches the cluster instead
        #[arg(long)]
        watch: bool,
    },
}

impl Import {
    pub(crate) fn execute(self) -> Result<Status> {
        let Self::Slurm { conf, sacctmgr, watch } = self;
        let site = match conf.map_or_else(SlurmSite::ask, |conf| SlurmSite::read(&conf, &sacctmgr))
        {
            Err(error @ ImportError::Slurm(_)) => {
                output::note(format_args!("error: {error}"));
                return Ok(Status::Failure);
            }
            site => site?,
        };
        let import = site.import(if watch { Purpose::Watch } else { Purpose::Replay })?;
        output::text(import.config)?;
        for sentence in import.left_out {
            output::note(format_args!("not carried over: {sentence}"));
        }
        Ok(Status::Success)
    }
}

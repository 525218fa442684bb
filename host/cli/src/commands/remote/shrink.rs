//! `slotwise shrink`.

use anyhow::Result;
use clap::Args;
use slotwise_server::wire::{self, JobRef, Shrunk};

use crate::client::Client;

#[derive(Args)]
pub(crate) struct Shrink {
    /// A running job, or a task of an array as ID.INDEX
    #[arg(value_name = "ID")]
    job: JobRef,
    /// It returns all that it holds of these. If that leaves nothing, it is cancelled
    #[arg(required = true, value_name = "NODE", value_delimiter = ',')]
    nodes: Vec<String>,
}

impl Shrink {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        let request = client.post(&["jobs", &self.job.to_string(), "shrink"]);
        client.call::<Shrunk>(request.json(&wire::Shrink { nodes: self.nodes }))?;
        Ok(())
    }
}

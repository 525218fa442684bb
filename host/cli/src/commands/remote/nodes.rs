//! `slotwise nodes`, `drain` and `resume`.

use anyhow::Result;
use clap::Args;
use slotwise_server::wire::{self, NodeView};

use crate::client::Client;
use crate::output;
use crate::table::{Table, few};

pub(super) fn list(client: &Client, json: bool) -> Result<()> {
    let render = |nodes: &Vec<NodeView>| {
        let mut table = Table::new(["NODE", "STATE", "IN USE", "JOBS", "REASON"]);
        for NodeView { name, state, total, used, jobs, reason, .. } in nodes {
            let usage: Vec<_> = total
                .iter()
                .map(|(level, total)| format!("{level} {}/{total}", used.get(level).unwrap_or(&0)))
                .collect();
            let jobs: Vec<String> = jobs.iter().map(u64::to_string).collect();
            let jobs = few(&jobs.iter().map(String::as_str).collect::<Vec<_>>());
            table.row([
                name.clone(),
                state.clone(),
                usage.join(", "),
                jobs,
                reason.clone().unwrap_or_default(),
            ]);
        }
        table
    };
    Ok(output::either(json, &client.call(client.get(&["nodes"]))?, render)?)
}

#[derive(Args)]
pub(crate) struct Drain {
    /// Their running jobs carry on
    #[arg(required = true, value_name = "NODE")]
    nodes: Vec<String>,
    /// Shown by `nodes`
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Drain {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        let drain = wire::Drain { reason: self.reason.unwrap_or_default() };
        Ok(self.nodes.iter().try_for_each(|node| {
            client.send(client.post(&["nodes", node, "drain"]).json(&drain)).map(drop)
        })?)
    }
}

#[derive(Args)]
pub(crate) struct Resume {
    /// Drained nodes
    #[arg(required_unless_present = "queue", value_name = "NODE")]
    nodes: Vec<String>,
    /// A queue that a failed policy has paused
    #[arg(short, long)]
    queue: Option<String>,
}

impl Resume {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        let mut targets = self
            .nodes
            .iter()
            .map(|node| ("nodes", node))
            .chain(self.queue.iter().map(|queue| ("queues", queue)));
        Ok(targets.try_for_each(|(kind, name)| {
            client.send(client.post(&[kind, name, "resume"])).map(drop)
        })?)
    }
}

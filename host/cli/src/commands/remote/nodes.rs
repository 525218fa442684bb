//! `slotwise nodes`, `drain` and `resume`.

use anyhow::Result;
use clap::Args;
use slotwise_server::wire::{self, NodeView};

use super::needs::parse_date_now;
use crate::client::Client;
use crate::output::{self, or_blank, time_of_day};
use crate::table::{Table, few};

pub(super) fn list(client: &Client, json: bool) -> Result<()> {
    let render = |nodes: &Vec<NodeView>| {
        let mut table = Table::new(["NODE", "STATE", "IN USE", "BY OTHERS", "JOBS", "REASON"]);
        for NodeView { name, state, total, used, foreign, jobs, outages, .. } in nodes {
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
                Vec::from_iter(foreign.iter().map(|(level, count)| format!("{level} {count}")))
                    .join(", "),
                jobs,
                outages.iter().map(describe).collect::<Vec<_>>().join("; "),
            ]);
        }
        table
    };
    Ok(output::either(json, &client.call(client.get(&["nodes"]))?, render)?)
}

fn describe(wire::Drain { reason, from, until }: &wire::Drain) -> String {
    let date = |word, time: &Option<i64>| {
        or_blank(time.map(|time| format!(" {word} {}", time_of_day(time))))
    };
    format!("{reason}{}{}", date("from", from), date("until", until))
}

#[derive(Args)]
pub(crate) struct Drain {
    /// Their running jobs carry on
    #[arg(required_unless_present = "queue", value_name = "NODE")]
    nodes: Vec<String>,
    /// A queue, which then takes jobs but plans none until it is resumed
    #[arg(short, long, conflicts_with_all = ["nodes", "reason", "from", "until"])]
    queue: Option<String>,
    /// Shown by `nodes`
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// No job is planned past this date, such as "2027-03-01 08:00" or now+2h [default: now]
    #[arg(long, value_name = "DATE", value_parser = parse_date_now)]
    from: Option<i64>,
    /// When they are back in use [default: when they are resumed]
    #[arg(long, value_name = "DATE", value_parser = parse_date_now)]
    until: Option<i64>,
}

impl Drain {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        if let Some(queue) = &self.queue {
            client.send(client.post(&["queues", queue, "drain"]))?;
        }
        let drain = wire::Drain {
            reason: self.reason.unwrap_or_default(),
            from: self.from,
            until: self.until,
        };
        for node in &self.nodes {
            client.send(client.post(&["nodes", node, "drain"]).json(&drain))?;
        }
        Ok(())
    }
}

#[derive(Args)]
pub(crate) struct Resume {
    /// Nodes, which lose their future drains too
    #[arg(required_unless_present = "queue", value_name = "NODE")]
    nodes: Vec<String>,
    /// A queue that was drained, or that a failed policy has paused
    #[arg(short, long)]
    queue: Option<String>,
}

impl Resume {
    pub(super) fn execute(self, client: &Client) -> Result<()> {
        for node in &self.nodes {
            client.send(client.post(&["nodes", node, "resume"]))?;
        }
        if let Some(queue) = &self.queue {
            client.send(client.post(&["queues", queue, "resume"]))?;
        }
        Ok(())
    }
}

//! What a job holds or has held, and what is in use beyond that.

use std::collections::HashMap;

use slotwise_core::MEMORY_MIB;

use crate::external::slurm::gres::CORE;
use crate::external::slurm::hosts;
use crate::external::slurm::listing::{JobRecord, Listing, NodeRecord};
use crate::external::slurm::rules::Rules;
use crate::external::snapshot::{add, beyond, on_nodes};
use crate::external::{Amounts, Load, NodeReport};

/// Slurm's nodes, by name.
pub(super) struct Hardware<'a>(HashMap<&'a str, &'a NodeRecord>);

impl<'a> Hardware<'a> {
    pub(super) fn of(listing: &'a Listing) -> Self {
        Self(listing.nodes.iter().map(|node| (node.name.as_str(), node)).collect())
    }

    /// For each of its nodes. Once a job has ended, Slurm has only the total of its generic resources,
    /// and its accounting has nothing but totals. Those are spread evenly.
    pub(super) fn held_by(&self, job: &JobRecord) -> Vec<(String, Amounts)> {
        let mut nodes = Vec::from_iter(job.given().map(|(node, held)| (node.to_owned(), held)));
        if job.outcome().is_none() && !nodes.is_empty() {
            return nodes;
        }
        let mut totals = totals(&job.tres_alloc_str);
        if nodes.is_empty() {
            nodes.extend(self.named(&job.nodes).map(|name| (name, Amounts::new())));
            let first = nodes.first().and_then(|(name, _)| self.0.get(name.as_str()));
            let cpus_per_core = first.map_or(1, |node| node.cpus_per_core());
            totals.entry(CORE.into()).and_modify(|it| *it = it.div_ceil(u64::from(cpus_per_core)));
        } else {
            totals.retain(|level, _| level != CORE && level != MEMORY_MIB);
        }
        let count = nodes.len() as u64;
        for ((_, held), index) in nodes.iter_mut().zip(0..) {
            for (level, total) in &totals {
                let share = total / count + u64::from(index < total % count);
                if share > 0 {
                    held.entry(level.clone()).or_insert(share);
                }
            }
        }
        nodes
    }

    /// Those of a host list's nodes that Slurm still has.
    fn named(&self, list: &str) -> impl Iterator<Item = String> {
        let names = hosts::names(list).unwrap_or_default();
        names.into_iter().filter(|name| self.0.contains_key(name.as_str()))
    }
}

/// Reads the like of `cpu=4,mem=1.50G,node=2,gres/gpu=2,gres/gpu:a100=2`. It counts CPUs as cores.
fn totals(list: &str) -> Amounts {
    let total = |item: &str| {
        let (name, count) = item.split_once('=')?;
        let level = match name {
            "cpu" => CORE,
            "mem" => MEMORY_MIB,
            _ => name.strip_prefix("gres/").filter(|it| !it.contains(':'))?,
        };
        let digits = count.trim_end_matches(char::is_alphabetic);
        let power =
            ["", "K", "M", "G", "T", "P"].iter().position(|it| *it == &count[digits.len()..])?;
        let power = power as i32 - if level == MEMORY_MIB { 2 } else { 0 };
        Some((level.into(), (digits.parse::<f64>().ok()? * 1024_f64.powi(power)).round() as u64))
    };
    list.split(',').filter_map(total).collect()
}

/// A request for as many nodes, with the most of each level that the job has on any of them.
pub(super) fn request_for(nodes: &[(String, Amounts)]) -> String {
    let mut most = Amounts::new();
    for (level, &count) in nodes.iter().flat_map(|(_, held)| held) {
        let most = most.entry(level.clone()).or_default();
        *most = count.max(*most);
    }
    on_nodes(Vec::new(), nodes.len().max(1) as u32, &most).to_string()
}

/// A request by the job's totals alone, for one that no partition would run.
pub(super) fn rough_request(job: &JobRecord) -> String {
    let nodes = job.least_nodes();
    let mut each = totals(&job.tres_req_str);
    each.values_mut().for_each(|total| *total = total.div_ceil(nodes.into()));
    each.retain(|_, count| *count > 0);
    on_nodes(Vec::new(), nodes, &each).to_string()
}

/// Every node. Its loads are what no running job accounts for, and its reservations.
pub(super) fn nodes(
    listing: &Listing,
    rules: &Rules<'_>,
    hardware: &Hardware<'_>,
) -> Vec<NodeReport> {
    let (mut known, mut kept) = (HashMap::<_, Amounts>::new(), HashMap::<_, Amounts>::new());
    for job in listing.jobs.values().filter(|it| !it.is_pending() && it.outcome().is_none()) {
        for (node, mut held) in hardware.held_by(job) {
            if job.is_suspended() {
                held.remove(CORE);
                add(kept.entry(node.clone()).or_default(), &held);
            }
            add(known.entry(node).or_default(), &held);
        }
    }
    let report = |record: &NodeRecord| {
        let mut amounts =
            beyond(&record.allocated(), &known.remove(&record.name).unwrap_or_default());
        add(&mut amounts, &kept.remove(&record.name).unwrap_or_default());
        let mut loads = rules.reserved(record);
        loads.extend((!amounts.is_empty()).then_some(Load { amounts, from: None, until: None }));
        NodeReport { node: record.to_node(), down: record.down(), loads }
    };
    listing.nodes.iter().map(report).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_totals_of_a_job_that_has_ended_are_spread_and_none_is_lost() {
        let job = JobRecord {
            job_state: "COMPLETED".into(),
            nodes: "n[1-2]".into(),
            tres_alloc_str: "billing=9,cpu=5,gres/gpu:a100=1,gres/gpu=1,mem=1.50G,node=2".into(),
            ..JobRecord::default()
        };
        let node = NodeRecord::default();
        let held = Hardware([("n1", &node), ("n2", &node)].into()).held_by(&job);
        assert_eq!(
            format!("{held:?}"),
            r#"[("n1", {"core": 3, "gpu": 1, "memory_mib": 768}), ("n2", {"core": 2, "memory_mib": 768})]"#
        );
        assert_eq!(request_for(&held), "node=2/(core=3+gpu=1+memory_mib=768)");
    }
}

//! A booking as Flux's resource set, R version 1 (RFC 20).

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, Hostlist, Hosts, Time, UnitSet, Value, Window};

/// The levels that R can list.
pub(super) const LISTED_LEVELS: [&str; 2] = ["core", "gpu"];

/// R, version 1.
#[derive(Debug, Deserialize, Serialize)]
pub struct ResourceSet {
    version: u32,
    execution: Execution,
}

#[derive(Debug, Deserialize, Serialize)]
struct Execution {
    #[serde(rename = "R_lite")]
    entries: Vec<RankEntry>,
    nodelist: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    properties: BTreeMap<String, String>,
    starttime: Time,
    expiration: Time,
}

#[derive(Debug, Deserialize, Serialize)]
struct RankEntry {
    rank: String,
    children: BTreeMap<String, String>,
}

impl ResourceSet {
    /// The cores and GPUs among `units`, node by node.
    pub fn new(cluster: &Cluster, units: &UnitSet, window: Window) -> Self {
        let mut nodes = cluster.nodes_of(units);
        nodes.sort_by_key(|&node| cluster.node_rank(node));
        let mut alike = BTreeMap::<BTreeMap<String, String>, BTreeSet<u32>>::new();
        let mut having = BTreeMap::<String, BTreeSet<u32>>::new();
        for &node in &nodes {
            let rank = cluster.node_rank(node);
            let ids = LISTED_LEVELS
                .map(|level| (level.to_owned(), id_set(&cluster.local_ids(node, level, units))));
            // R requires `core`, even if it is empty.
            let children =
                ids.into_iter().filter(|(level, ids)| level == "core" || !ids.is_empty());
            alike.entry(children.collect()).or_default().insert(rank);
            // In R a property has no value, so only those that have none here can be told.
            for (name, value) in cluster.node_properties(node) {
                if matches!(value, Value::Text(text) if text.is_empty()) {
                    having.entry(name.clone()).or_default().insert(rank);
                }
            }
        }
        let mut alike: Vec<_> = alike.into_iter().collect();
        alike.sort_by_key(|(_, ranks)| ranks.first().copied());
        let names = hostlist(nodes.iter().map(|&node| cluster.node_name(node)));
        let execution = Execution {
            entries: alike
                .into_iter()
                .map(|(children, ranks)| RankEntry { rank: id_set(&ranks), children })
                .collect(),
            nodelist: names.0.iter().map(Hosts::to_string).collect(),
            properties: having.into_iter().map(|(name, ranks)| (name, id_set(&ranks))).collect(),
            starttime: window.start,
            expiration: window.end,
        };
        Self { version: 1, execution }
    }
}

fn id_set(ids: &BTreeSet<u32>) -> String {
    let ids: Vec<u32> = ids.iter().copied().collect();
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    ids.chunk_by(|a, b| b - a == 1).map(run).collect::<Vec<_>>().join(",")
}

/// Folds neighbouring names that differ only in the number at their end. Keeps their order.
fn hostlist<'a>(names: impl Iterator<Item = &'a str>) -> Hostlist {
    let mut list: Vec<Hosts> = Vec::new();
    for name in names {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = &name[prefix.len()..];
        let Ok(number) = digits.parse::<u64>() else {
            list.push(Hosts { prefix: name.into(), ..Hosts::default() });
            continue;
        };
        let continues = |hosts: &&mut Hosts| {
            let is_spelled_alike = digits == format!("{number:0width$}", width = hosts.width);
            hosts.prefix == prefix && !hosts.numbers.is_empty() && is_spelled_alike
        };
        match list.last_mut().filter(continues).map(|hosts| &mut hosts.numbers) {
            Some(numbers) => match numbers.last_mut() {
                Some(last) if last.end().checked_add(1) == Some(number) => {
                    *last = *last.start()..=number
                }
                _ => numbers.push(number..=number),
            },
            None => {
                let width = if digits.starts_with('0') { digits.len() } else { 0 };
                list.push(Hosts {
                    prefix: prefix.into(),
                    numbers: vec![number..=number],
                    width,
                    suffix: String::new(),
                });
            }
        }
    }
    Hostlist(list)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_folded_in_their_order() {
        let names = ["n9", "n10", "n3", "n08", "n09", "n10", "login", "n1"];
        assert_eq!(hostlist(names.into_iter()).to_string(), "n[9-10,3],n[08-10],login,n[1]");
    }
}

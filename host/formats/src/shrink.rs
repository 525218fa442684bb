//! Returning a running job's nodes by name.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, NodeId};

use crate::cluster::NoSuchNode;

/// An entry of a step's `shrink`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShrinkEntry {
    /// The running job.
    pub job: u64,
    /// It returns all that it holds of these.
    pub nodes: Vec<String>,
}

/// The nodes with these names, in one pass over the cluster.
pub fn find_nodes(cluster: &Cluster, names: &[String]) -> Result<Vec<NodeId>, NoSuchNode> {
    let mut missing: BTreeSet<&str> = names.iter().map(String::as_str).collect();
    let nodes = cluster.nodes().filter(|&node| missing.remove(cluster.node_name(node))).collect();
    let Some(name) = missing.first() else { return Ok(nodes) };
    Err(NoSuchNode::new(name, cluster))
}

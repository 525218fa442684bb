//! What a job holds of each of its nodes, in the two forms that Slurm's parsers give it.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::external::Amounts;

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub(super) node: String,
    pub(super) cores: u32,
    pub(super) memory: u32,
    /// See [`counters`](super::counters).
    pub(super) counters: Amounts,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`job_resources` with `nodes.allocation` or `allocated_nodes`")]
enum Resources {
    /// Since v0.0.41, which lists the cores that the job does not have, too.
    Listed {
        nodes: Nodes,
    },
    Keyed {
        allocated_nodes: Vec<KeyedNode>,
    },
    Empty(Empty),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Empty {}

#[derive(Deserialize)]
struct Nodes {
    allocation: Vec<ListedNode>,
}

#[derive(Deserialize)]
struct ListedNode {
    name: String,
    memory: Memory,
    sockets: Vec<Socket<Vec<Core>>>,
}

#[derive(Deserialize)]
struct Memory {
    allocated: u32,
}

#[derive(Deserialize)]
struct Socket<C> {
    cores: C,
}

#[derive(Deserialize)]
struct Core {
    status: Vec<String>,
}

#[derive(Deserialize)]
struct KeyedNode {
    nodename: String,
    memory_allocated: u32,
    sockets: BTreeMap<String, Socket<BTreeMap<String, IgnoredAny>>>,
}

impl From<ListedNode> for Allocation {
    fn from(ListedNode { name, memory, sockets }: ListedNode) -> Self {
        let cores = sockets.iter().flat_map(|socket| &socket.cores);
        let held = cores.filter(|core| core.status.iter().any(|it| it == "ALLOCATED"));
        let (cores, memory) = (held.count() as u32, memory.allocated);
        Self { node: name, cores, memory, counters: Amounts::new() }
    }
}

impl From<KeyedNode> for Allocation {
    fn from(KeyedNode { nodename, memory_allocated, sockets }: KeyedNode) -> Self {
        let cores = sockets.values().map(|socket| socket.cores.len() as u32).sum();
        Self { node: nodename, cores, memory: memory_allocated, counters: Amounts::new() }
    }
}

pub(super) fn read<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<Allocation>, D::Error> {
    Ok(match Option::deserialize(value)? {
        Some(Resources::Listed { nodes }) => nodes.allocation.into_iter().map(Into::into).collect(),
        Some(Resources::Keyed { allocated_nodes }) => {
            allocated_nodes.into_iter().map(Into::into).collect()
        }
        Some(Resources::Empty(_)) | None => Vec::new(),
    })
}

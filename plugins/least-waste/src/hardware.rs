//! What the nodes have, and what each unit is worth.

use slotwise_sdk::{NodeSizes, Span, cluster};

/// What all of another level is worth, beside all of the scarce one.
const PLENTIFUL: f64 = 0.01;

/// A leaf level.
pub struct Level {
    pub name: String,
    /// How many units each node has.
    pub sizes: Vec<u32>,
    /// Of one unit. An average node's units of the scarce level are worth 1 together.
    pub worth: f64,
    pub is_scarce: bool,
}

/// Scarce blocks that jobs can share, such as GPUs that are cut into slices.
pub struct Shared {
    /// The level of the blocks.
    pub name: String,
    /// The position in [`Hardware::levels`] of their slices.
    pub level: usize,
    /// The blocks of each node.
    pub blocks: Vec<Vec<Span>>,
    /// The units of the largest block.
    pub size: u32,
}

pub struct Hardware {
    pub nodes: usize,
    pub levels: Vec<Level>,
    pub shared: Option<Shared>,
}

impl Hardware {
    pub fn read(scarce: &str) -> Self {
        let (sizes, nodes) = (NodeSizes::read(), cluster::capacity("node") as usize);
        let shared = Shared::read(scarce, &sizes);
        let mut levels = Vec::new();
        for (index, (name, sizes)) in sizes.levels.into_iter().enumerate() {
            let is_scarce = name == scarce || shared.as_ref().is_some_and(|it| it.level == index);
            let worth = nodes as f64 / total(&sizes) as f64;
            levels.push(Level { name, sizes, worth, is_scarce });
        }
        if levels.iter().any(|level| level.is_scarce) {
            for level in levels.iter_mut().filter(|level| !level.is_scarce) {
                level.worth *= PLENTIFUL;
            }
        }
        Self { nodes, levels, shared }
    }

    /// What so many units of each level are worth.
    pub fn worth(&self, amounts: &[u32]) -> f64 {
        self.levels.iter().zip(amounts).map(|(level, &units)| level.worth * f64::from(units)).sum()
    }

    pub fn has_scarce(&self, amounts: &[u32]) -> bool {
        self.levels.iter().zip(amounts).any(|(level, &units)| level.is_scarce && units > 0)
    }
}

/// The MiB of a few thousand nodes are beyond 32 bits.
fn total(sizes: &[u32]) -> u64 {
    sizes.iter().copied().map(u64::from).sum()
}

impl Shared {
    fn read(name: &str, sizes: &NodeSizes) -> Option<Self> {
        let leaf = sizes.levels.iter().find(|(level, _)| level == name);
        if u64::from(cluster::capacity(name)) <= leaf.map_or(0, |(_, sizes)| total(sizes)) {
            return None;
        }
        let (all, nodes) = (cluster::blocks(name), cluster::blocks("node"));
        let is_inside =
            |level: &str| cluster::node_counts(level, &all).iter().any(|&units| units > 0);
        let level = sizes.levels.iter().position(|(level, _)| level != name && is_inside(level))?;
        let mut blocks = vec![Vec::new(); nodes.len()];
        for block in all {
            let node = nodes.partition_point(|node| node.last < block.last);
            if nodes.get(node).is_some_and(|node| node.first <= block.first) {
                blocks[node].push(block);
            }
        }
        let size = blocks.iter().flatten().map(|block| block.last - block.first + 1).max()?;
        Some(Self { name: name.into(), level, blocks, size })
    }
}

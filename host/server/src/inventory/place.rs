//! A node, and the units that stand for its amounts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slotwise_core::{MIB_IN_GIB, NODE, STORAGE_GIB, STORAGE_MIB, Shape};
use slotwise_engines::external::Node;
use slotwise_formats::cluster::GroupEntry;

use super::fineness::Fineness;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Place {
    #[serde(flatten)]
    pub(super) node: Arc<Node>,
    /// For the levels that do not have one unit for each of their amount. With none, it is left out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    units: BTreeMap<String, u32>,
    /// Whether the node gets other units once it is idle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_provisional: bool,
}

/// One leaf level of a place.
#[derive(Clone, Copy)]
pub(super) struct Leaf<'a> {
    pub(super) level: &'a str,
    pub(super) amount: u64,
    pub(super) units: u32,
}

impl Place {
    pub(super) fn new(node: &Arc<Node>, levels: &BTreeSet<&str>, fineness: Fineness) -> Self {
        let mut units = BTreeMap::new();
        for (level, &amount) in &node.amounts {
            let count = if levels.contains(&**level) { fineness.units(level, amount) } else { 0 };
            if count != amount {
                units.insert(level.clone(), count.try_into().unwrap_or(u32::MAX));
            }
        }
        Self { node: Arc::clone(node), units, is_provisional: false }
    }

    /// The same units for a node that is of the same size.
    pub(super) fn given_to(&self, node: &Arc<Node>) -> Option<Self> {
        let (node, mut units) = (Arc::clone(node), self.units.clone());
        if node.amounts == self.node.amounts {
            return Some(Self { node, units, is_provisional: self.is_provisional });
        }
        // Version 1.0 counted storage in whole GiB, and jobs may still hold those units.
        let in_gib = node.amounts.iter().map(|(level, &amount)| match &**level {
            STORAGE_MIB => (STORAGE_GIB, amount / u64::from(MIB_IN_GIB)),
            level => (level, amount),
        });
        if !in_gib.eq(self.leaves().map(|it| (it.level, it.amount))) {
            return None;
        }
        units.insert(STORAGE_MIB.into(), self.leaves().find(|it| it.level == STORAGE_GIB)?.units);
        Some(Self { node, units, is_provisional: true })
    }

    /// The same units with no node. A name in brackets is no engine's.
    pub(super) fn vacated(&self, index: usize) -> Self {
        let node = Node { name: format!("[{index}]"), ..Node::clone(&self.node) };
        Self { node: Arc::new(node), ..self.clone() }
    }

    pub(super) fn is_vacant(&self) -> bool {
        self.node.name.starts_with('[')
    }

    /// In the order of their units.
    pub(super) fn leaves(&self) -> impl Iterator<Item = Leaf<'_>> {
        let leaves = self.node.amounts.iter().map(|(level, &amount)| {
            let exact = amount.try_into().unwrap_or(u32::MAX);
            Leaf { level, amount, units: self.units.get(level).copied().unwrap_or(exact) }
        });
        leaves.filter(|leaf| leaf.units > 0)
    }

    pub(super) fn left_out(&self) -> impl Iterator<Item = &str> {
        self.units.iter().filter(|&(_, &units)| units == 0).map(|(level, _)| level.as_str())
    }

    /// A node with nothing in it is a unit itself.
    pub(super) fn unit_count(&self) -> u32 {
        self.leaves().fold(0, |sum, leaf| leaf.units.saturating_add(sum)).max(1)
    }

    pub(super) fn to_group(&self) -> GroupEntry {
        let shape = |Leaf { level, amount, units }: Leaf<'_>| Shape {
            amount: (amount != u64::from(units)).then_some(amount),
            ..Shape::new(level, units, Vec::new())
        };
        let node = Shape::new(NODE, 1, self.leaves().map(shape).collect());
        GroupEntry {
            names: vec![self.node.name.clone()],
            properties: self.node.properties.clone(),
            ..GroupEntry::of_shape(node.to_string())
        }
    }
}

//! A node, and the units that stand for its amounts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use slotwise_core::{MIB_IN_GIB, NODE, STORAGE_GIB, STORAGE_MIB, Shape};
use slotwise_engines::external::Node;
use slotwise_formats::cluster::GroupEntry;

use super::fineness::Fineness;

/// The level that has the units of all resources which are left out. Since they have units all the
/// same, one can become a level while its node is busy.
pub(crate) const OTHERS: &str = "[others]";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Place {
    #[serde(flatten)]
    pub(super) node: Arc<Node>,
    /// For the levels that do not have one unit for each of their amount.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    units: BTreeMap<String, u32>,
    /// The resources that are no levels.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    left_out: BTreeSet<String>,
    /// Whether the node gets other units once it is idle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_provisional: bool,
}

/// One resource of a place.
#[derive(Clone, Copy)]
pub(super) struct Leaf<'a> {
    pub(super) level: &'a str,
    pub(super) amount: u64,
    pub(super) units: u32,
}

impl Place {
    pub(super) fn new(node: &Arc<Node>, fineness: Fineness) -> Self {
        let mut units = BTreeMap::new();
        for (level, &amount) in &node.amounts {
            let count = fineness.units(level, amount);
            if count != amount {
                units.insert(level.clone(), count.try_into().unwrap_or(u32::MAX));
            }
        }
        Self { node: Arc::clone(node), units, left_out: BTreeSet::new(), is_provisional: false }
    }

    /// The same units for a node that is of the same size.
    pub(super) fn given_to(&self, node: &Arc<Node>) -> Option<Self> {
        let mut place = Self { node: Arc::clone(node), ..self.clone() };
        if node.amounts == self.node.amounts {
            return Some(place);
        }
        // Version 1.0 counted storage in whole GiB, and jobs may still hold those units.
        let in_gib = node.amounts.iter().map(|(level, &amount)| match &**level {
            STORAGE_MIB => (STORAGE_GIB, amount / u64::from(MIB_IN_GIB)),
            level => (level, amount),
        });
        let leaves = self.leaves().map(|it| (it.level, it.amount));
        if !in_gib.eq(leaves) {
            return None;
        }
        let storage = self.leaves().find(|it| it.level == STORAGE_GIB)?;
        place.units.insert(STORAGE_MIB.into(), storage.units);
        Some(Self { is_provisional: true, ..place })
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
        self.node.amounts.iter().map(|(level, &amount)| {
            let exact = amount.try_into().unwrap_or(u32::MAX);
            Leaf { level, amount, units: self.units.get(level).copied().unwrap_or(exact) }
        })
    }

    pub(super) fn levels(&self) -> impl Iterator<Item = &str> {
        self.node.amounts.keys().filter(|&name| !self.left_out.contains(name)).map(String::as_str)
    }

    pub(super) fn left_out(&self) -> impl Iterator<Item = &str> {
        self.left_out.iter().map(String::as_str)
    }

    /// From now on all of its resources are levels but these.
    pub(super) fn leave_out(&mut self, names: &BTreeSet<String>) {
        let own = self.node.amounts.keys();
        self.left_out = own.filter(|&name| names.contains(name)).cloned().collect();
    }

    /// A node with nothing in it is a unit itself.
    pub(super) fn unit_count(&self) -> u32 {
        self.leaves().fold(0, |sum, leaf| leaf.units.saturating_add(sum)).max(1)
    }

    pub(super) fn to_group(&self) -> GroupEntry {
        let mut inside: Vec<Shape> = Vec::new();
        for Leaf { level, amount, units } in self.leaves() {
            if !self.left_out.contains(level) {
                let amount = (amount != u64::from(units)).then_some(amount);
                inside.push(Shape { amount, ..Shape::new(level, units, Vec::new()) });
            } else if let Some(last) = inside.last_mut().filter(|last| last.level == OTHERS) {
                last.count += units;
            } else {
                inside.push(Shape::new(OTHERS, units, Vec::new()));
            }
        }
        let node = Shape::new(NODE, 1, inside);
        GroupEntry {
            names: vec![self.node.name.clone()],
            properties: self.node.properties.clone(),
            ..GroupEntry::of_shape(node.to_string())
        }
    }
}

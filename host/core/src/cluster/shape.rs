//! Hardware as people describe it.

use std::collections::BTreeMap;
use std::fmt;

use super::{NODE, Scale};
use crate::requests::spelling::{self, Name};
use crate::{Properties, UnitSet};

/// `count` identical blocks of a level: `level=count/(inside)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The level's name.
    pub level: String,
    /// How many blocks, which is at least one.
    pub count: u32,
    /// The units of each block that has nothing inside. With more than one, the block is a *pool*:
    /// it is counted by its size, and never split.
    pub size: u32,
    /// What the blocks measure together, if they are *coarse* units. Requests and counts of the
    /// level are then in that measure.
    pub amount: Option<u64>,
    /// What each block contains.
    pub inside: Vec<Shape>,
}

/// Hardware that shares its properties.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// The blocks at the top of the group.
    pub shapes: Vec<Shape>,
    /// What holds for all of its units.
    pub properties: Properties,
    /// One name for each node, or none for `node0`, `node1`...
    pub node_names: Vec<String>,
    /// What else is known of each node, or of none.
    pub node_facts: Vec<NodeFacts>,
    /// The units that are out of service, numbered from the group's first.
    pub down: UnitSet,
}

/// What sets one node apart from the rest of its group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeFacts {
    /// Nodes without a rank are numbered in order, after the highest rank that is given.
    pub rank: Option<u32>,
    /// Added to those of the group.
    pub properties: Properties,
    /// What the node calls its blocks of a level, lowest first, if not 0, 1, 2...
    pub ids: BTreeMap<String, Vec<u32>>,
}

impl Shape {
    /// `level=count/(inside)`, with no pools of its own.
    pub fn new(level: &str, count: u32, inside: Vec<Self>) -> Self {
        Self { level: level.into(), count, size: 1, amount: None, inside }
    }

    pub(super) fn is_pools(&self) -> bool {
        self.size > 1
    }

    /// How many blocks a request sees.
    pub(super) fn counted(&self) -> u64 {
        self.amount.unwrap_or(u64::from(self.count) * u64::from(self.size))
    }

    pub(super) fn scale(&self) -> Option<Scale> {
        self.amount.map(|amount| Scale::new(amount, self.count))
    }

    pub(super) fn has_node_inside(&self) -> bool {
        self.inside.iter().any(|shape| shape.level == NODE || shape.has_node_inside())
    }

    pub(super) fn block_size(&self) -> u64 {
        sum(&self.inside, Self::units).max(self.size.into())
    }

    pub(super) fn units(&self) -> u64 {
        self.block_size().saturating_mul(self.count.into())
    }

    pub(super) fn branches(&self) -> u64 {
        let each = sum(&self.inside, Self::branches).saturating_add(1);
        if self.inside.is_empty() { 0 } else { each.saturating_mul(self.count.into()) }
    }

    /// Leaves outside any node, such as licences, share one cell.
    pub(super) fn is_loose_leaves(&self) -> bool {
        self.inside.is_empty() && self.level != NODE
    }

    pub(super) fn cells(&self) -> u64 {
        match self {
            _ if self.has_node_inside() => {
                sum(&self.inside, Self::cells).saturating_mul(self.count.into())
            }
            _ if self.is_loose_leaves() => 1,
            _ => self.count.into(),
        }
    }
}

fn sum(shapes: &[Shape], measure: fn(&Shape) -> u64) -> u64 {
    shapes.iter().map(measure).fold(0, u64::saturating_add)
}

/// As it is written: `node=2/(core=8+memory=4x16+bytes=4000~8)`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.amount {
            Some(amount) => write!(f, "{}={amount}~{}", Name(&self.level), self.count)?,
            None => write!(f, "{}={}", Name(&self.level), self.count)?,
        }
        if self.is_pools() {
            write!(f, "x{}", self.size)?;
        }
        spelling::inside(f, &self.inside)
    }
}

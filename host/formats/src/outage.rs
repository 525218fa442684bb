//! The `unavailable` list of scenarios and configurations.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, FOREVER, Outage, TIME_MAX, UnitSet, Window};

use crate::cluster::NoSuchNode;
use crate::defaults::is_default;
use crate::syntax::{Instant, SyntaxError, Units, parse_hostlist};

/// What is wrong with an entry of `unavailable`.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum OutageProblem {
    #[error(transparent)]
    Node(#[from] NoSuchNode),
    #[error(transparent)]
    Nodes(#[from] SyntaxError),
    #[error("`until` is before `from`; swap them")]
    EndsBeforeStart,
    #[error("needs `units` or `nodes`")]
    NoUnits,
    #[error("unit {unit}, but the cluster's units are 0 to {last}")]
    NoSuchUnit { unit: u32, last: u32 },
}

/// An entry of `unavailable`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "the manual is the reference")]
pub struct OutageEntry {
    #[serde(skip_serializing_if = "is_default")]
    pub units: Option<Units>,
    #[serde(skip_serializing_if = "is_default")]
    pub nodes: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub from: Option<Instant>,
    #[serde(skip_serializing_if = "is_default")]
    pub until: Option<Instant>,
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
}

/// An entry of `unavailable` that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("unavailable entry {number}: {problem}")]
pub struct OutageError {
    /// Its place in the list, from 1.
    pub number: usize,
    /// What is wrong with it.
    pub problem: OutageProblem,
}

impl OutageEntry {
    fn to_outage(&self, cluster: &Cluster) -> Result<Outage, OutageProblem> {
        let window = Window {
            start: self.from.map_or(-FOREVER, |from| from.0),
            end: self.until.map_or(FOREVER, |until| until.0),
        };
        if window.end < window.start {
            return Err(OutageProblem::EndsBeforeStart);
        }
        if self.units.is_none() && self.nodes.is_empty() {
            return Err(OutageProblem::NoUnits);
        }
        let mut nodes = BTreeSet::new();
        for text in &self.nodes {
            // A node's own name may have any character.
            if let Some(node) = cluster.find_node(text) {
                nodes.insert(node);
                continue;
            }
            let list = parse_hostlist(text)?;
            if list.0.is_empty() {
                return Err(NoSuchNode::new(text, cluster).into());
            }
            for name in list.names() {
                nodes.insert(
                    cluster.find_node(&name).ok_or_else(|| NoSuchNode::new(&name, cluster))?,
                );
            }
        }
        let spans = self.units.iter().flat_map(|units| units.0.spans()).copied();
        let spans = spans.chain(nodes.into_iter().map(|node| cluster.node_units(node)));
        let (units, limit) = (UnitSet::from_iter(spans), cluster.units().end);
        if units.end() > limit {
            let (unit, last) = (units.end() - 1, limit - 1);
            return Err(OutageProblem::NoSuchUnit { unit, last });
        }
        Ok(Outage { units, window })
    }
}

/// One outage for each entry.
pub fn build(entries: &[OutageEntry], cluster: &Cluster) -> Result<Vec<Outage>, OutageError> {
    let outage = |(entry, number): (&OutageEntry, usize)| {
        entry.to_outage(cluster).map_err(|problem| OutageError { number, problem })
    };
    entries.iter().zip(1..).map(outage).collect()
}

impl From<&Outage> for OutageEntry {
    fn from(Outage { units, window }: &Outage) -> Self {
        Self {
            units: Some(Units(units.clone())),
            from: (window.start >= -TIME_MAX).then_some(Instant(window.start)),
            until: (window.end < FOREVER).then_some(Instant(window.end)),
            ..Self::default()
        }
    }
}

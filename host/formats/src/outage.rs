//! The `unavailable` list of scenarios and configurations.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use slotwise_core::{Cluster, FOREVER, Outage, TIME_MAX, UnitSet, Window};

use crate::scenario::is_default;
use crate::syntax::{Instant, Units};
use crate::text::{excerpt, suggest};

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

impl OutageEntry {
    fn to_outage(&self, cluster: &Cluster) -> Result<Outage, String> {
        let window = Window {
            start: self.from.map_or(-FOREVER, |from| from.0),
            end: self.until.map_or(FOREVER, |until| until.0),
        };
        if window.end < window.start {
            return Err("`until` is before `from`; swap them".into());
        }
        if self.units.is_none() && self.nodes.is_empty() {
            return Err("needs `units` or `nodes`".into());
        }
        let mut spans: Vec<_> =
            self.units.iter().flat_map(|units| units.0.spans()).copied().collect();
        for name in &self.nodes {
            let node = cluster.find_node(name).ok_or_else(|| {
                let fix = suggest(name, cluster.nodes().map(|node| cluster.node_name(node)));
                format!("there is no node `{}`; {fix}", excerpt(name, 60))
            })?;
            spans.push(cluster.node_units(node));
        }
        let (units, limit) = (UnitSet::from_iter(spans), cluster.units().end);
        if units.end() > limit {
            let (unit, last) = (units.end() - 1, limit - 1);
            return Err(format!("unit {unit}, but the cluster's units are 0 to {last}"));
        }
        Ok(Outage { units, window })
    }
}

/// One outage for each entry.
pub fn build(entries: &[OutageEntry], cluster: &Cluster) -> Result<Vec<Outage>, String> {
    let outage = |(entry, number): (&OutageEntry, usize)| {
        entry.to_outage(cluster).map_err(|error| format!("unavailable entry {number}: {error}"))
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

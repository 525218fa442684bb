//! Nodes that admins take out of use, for good or for a time.

use std::collections::BTreeMap;

use slotwise_core::{Cluster, Outage, Time, Window};
use slotwise_formats::text::{excerpt, suggest};

use crate::problem::{Problem, Result};
use crate::store::{Change, Drain};

const DRAINS_PER_NODE_MAX: usize = 100;

/// By node.
pub(super) struct Drains(BTreeMap<String, Vec<Drain>>);

impl Drains {
    pub(super) fn new(stored: BTreeMap<String, Vec<Drain>>) -> Self {
        Self(stored)
    }

    /// Adds to a node's drains, in place of one with the same dates; or with `None` removes them all.
    pub(super) fn set(
        &mut self,
        node: String,
        drain: Option<Drain>,
        cluster: &Cluster,
        now: Time,
    ) -> Result<Change> {
        if cluster.find_node(&node).is_none() && !self.0.contains_key(&node) {
            let fix = suggest(&node, cluster.nodes().map(|node| cluster.node_name(node)));
            return Err(Problem::not_found(format_args!(
                "there is no node `{}`; {fix}",
                excerpt(&node, 60)
            )));
        }
        let mut drains = Vec::new();
        if let Some(new) = drain {
            drains = self.0.get(&node).cloned().unwrap_or_default();
            drains.retain(|old| old.window() != new.window() && old.window().end > now);
            drains.push(new);
        }
        if drains.len() > DRAINS_PER_NODE_MAX {
            return Err(Problem::refused(format_args!(
                "a node has at most {DRAINS_PER_NODE_MAX} drains; `resume` removes them"
            )));
        }
        if drains.is_empty() {
            self.0.remove(&node);
        } else {
            self.0.insert(node.clone(), drains.clone());
        }
        Ok(Change::Drained { node, drains })
    }

    /// One for each window.
    pub(super) fn outages(&self, cluster: &Cluster) -> Vec<Outage> {
        let mut spans = BTreeMap::<_, Vec<_>>::new();
        for node in cluster.nodes() {
            let Some(drains) = self.0.get(cluster.node_name(node)) else { continue };
            for drain in drains {
                let Window { start, end } = drain.window();
                spans.entry((start, end)).or_default().push(cluster.node_units(node));
            }
        }
        let outages = spans.into_iter().map(|((start, end), spans)| Outage {
            units: spans.into_iter().collect(),
            window: Window { start, end },
        });
        outages.collect()
    }
}

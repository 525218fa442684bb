//! Nodes that admins take out of use, for good or for a time.

use slotwise_core::{FOREVER, Outage, Window};
use slotwise_formats::text::{excerpt, suggest};

use super::Daemon;
use crate::problem::{Problem, Result};
use crate::store::Change;
use crate::wire::Drain;

const DRAINS_PER_NODE_MAX: usize = 100;

impl Daemon {
    /// Adds to a node's drains, in place of one with the same dates; or with `None` removes them all.
    pub(super) fn drain(&mut self, node: String, drain: Option<Drain>) -> Result<()> {
        let cluster = &self.active.cluster;
        if cluster.find_node(&node).is_none() && !self.drains.contains_key(&node) {
            let fix = suggest(&node, cluster.nodes().map(|node| cluster.node_name(node)));
            return Err(Problem::not_found(format_args!(
                "there is no node `{}`; {fix}",
                excerpt(&node, 60)
            )));
        }
        let mut drains = Vec::new();
        if let Some(new) = drain {
            let lasts =
                |old: &&Drain| old.window() != new.window() && old.window().end > self.shared.now();
            drains.extend(self.drains.get(&node).into_iter().flatten().filter(lasts).cloned());
            drains.push(new);
        }
        if drains.len() > DRAINS_PER_NODE_MAX {
            return Err(Problem::refused(format_args!(
                "a node has at most {DRAINS_PER_NODE_MAX} drains; `resume` removes them"
            )));
        }
        self.drains.remove(&node);
        self.drains.extend((!drains.is_empty()).then(|| (node.clone(), drains.clone())));
        self.record(Change::Drained { node, drains });
        self.set_outages();
        Ok(())
    }

    /// Tells the core of the drains, one outage for each window, and of what is configured.
    pub(super) fn set_outages(&mut self) {
        let (cluster, mut spans) =
            (&self.active.cluster, std::collections::BTreeMap::<_, Vec<_>>::new());
        for node in cluster.nodes() {
            for drain in self.drains.get(cluster.node_name(node)).into_iter().flatten() {
                let Window { start, end } = drain.window();
                spans.entry((start, end)).or_default().push(cluster.node_units(node));
            }
        }
        let drained = spans.into_iter().map(|((start, end), spans)| Outage {
            units: spans.into_iter().collect(),
            window: Window { start, end },
        });
        let outages: Vec<Outage> = self
            .active
            .outages
            .iter()
            .chain(&self.outside.outages)
            .cloned()
            .chain(drained)
            .collect();
        self.controller.set_outages(outages).expect("the outages are of this cluster");
    }
}

impl Drain {
    pub(crate) fn window(&self) -> Window {
        Window { start: self.from.unwrap_or(-FOREVER), end: self.until.unwrap_or(FOREVER) }
    }
}

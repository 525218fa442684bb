//! Everything that keeps jobs off a node, now or later.

use std::collections::BTreeMap;
use std::sync::Arc;

use slotwise_core::{NodeId, UnitSet};
use slotwise_engines::external::NodePause;

use crate::active::Active;
use crate::problem::Result;
use crate::shared::{NodeStatus, Shared};
use crate::store::{Drain, Store};

const DOWN: &str = "down in the cluster's description";

/// The nodes as they stood at one moment.
pub(super) struct NodeStates {
    pub(super) active: Arc<Active>,
    /// With an engine.
    statuses: Option<Arc<BTreeMap<String, NodeStatus>>>,
    pauses: Arc<BTreeMap<String, NodePause>>,
}

impl NodeStates {
    pub(super) fn of(shared: &Shared) -> Self {
        let status = shared.status();
        let (active, pauses) = (Arc::clone(&status.active), Arc::clone(&status.node_pauses));
        Self { active, statuses: status.nodes.clone(), pauses }
    }

    /// `None` if the engine has removed it.
    pub(super) fn status(&self, node: NodeId) -> Option<NodeStatus> {
        let name = self.active.cluster.node_name(node);
        self.statuses.as_ref().map_or(Some(NodeStatus::default()), |all| all.get(name).cloned())
    }

    /// Admins' drains and the engine's pauses, by node.
    pub(super) fn drains(&self, store: &Store) -> Result<BTreeMap<String, Vec<Drain>>> {
        let mut drains = store.drains()?;
        for (node, pause) in &*self.pauses {
            drains.entry(node.clone()).or_default().push(pause.into());
        }
        Ok(drains)
    }

    /// What the configuration takes out of use, each with its units.
    pub(super) fn configured(&self) -> Vec<(Drain, UnitSet)> {
        let entries =
            self.active.unavailable.iter().zip(&self.active.outages).map(|(entry, outage)| {
                let reason = if entry.reason.is_empty() {
                    "configured as unavailable"
                } else {
                    &entry.reason
                };
                let [from, until] = [entry.from, entry.until].map(|time| time.map(|time| time.0));
                (Drain { reason: reason.into(), from, until }, outage.units.clone())
            });
        entries.chain([(lasting(DOWN.into()), self.active.cluster.down().clone())]).collect()
    }

    /// Those, and all that keeps jobs off whole nodes.
    pub(super) fn outages(&self, store: &Store) -> Result<Vec<(Drain, UnitSet)>> {
        let (cluster, mut drains, mut all) =
            (&self.active.cluster, self.drains(store)?, self.configured());
        for node in cluster.nodes() {
            let down = self.status(node).map_or_else(|| Some(REMOVED.into()), |status| status.down);
            let own = drains
                .remove(cluster.node_name(node))
                .into_iter()
                .flatten()
                .chain(down.map(lasting));
            all.extend(own.map(|drain| (drain, cluster.node_units(node).into())));
        }
        Ok(all)
    }
}

pub(super) const REMOVED: &str = "it has been removed";

/// An outage with no beginning and no end.
pub(super) fn lasting(reason: String) -> Drain {
    Drain { reason, from: None, until: None }
}

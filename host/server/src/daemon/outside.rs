//! What the daemon knows of an engine that is a system of its own.

use std::collections::BTreeMap;

use slotwise_core::{Cluster, Outage, UnitSet};
use slotwise_engines::external::{self, Amounts, ClusterSnapshot, FoundRun, NodeReport};

use crate::inventory::Inventory;
use crate::shared::NodeStatus;

#[derive(Default)]
pub(super) struct Outside {
    inventory: Inventory,
    outages: Vec<Outage>,
    is_current: bool,
    unread: Option<ClusterSnapshot>,
    found: Vec<FoundRun>,
}

impl Outside {
    pub(super) fn new(inventory: Inventory) -> Self {
        Self { inventory, ..Self::default() }
    }

    pub(super) fn inventory(&self) -> &Inventory {
        &self.inventory
    }

    pub(super) fn set_inventory(&mut self, inventory: Inventory) {
        self.inventory = inventory;
    }

    /// The nodes that are down, and what others hold.
    pub(super) fn outages(&self) -> &[Outage] {
        &self.outages
    }

    /// Whether the last word from the engine was a snapshot that could be used.
    pub(super) fn is_current(&self) -> bool {
        self.is_current
    }

    pub(super) fn set_current(&mut self, is_current: bool) {
        self.is_current = is_current;
    }

    /// The runs that the engine has, and that it has not been told of.
    pub(super) fn found(&self) -> &[FoundRun] {
        &self.found
    }

    pub(super) fn set_found(&mut self, found: Vec<FoundRun>) {
        self.found = found;
    }

    /// Of the snapshots of one turn, only the last is looked at.
    pub(super) fn keep_snapshot(&mut self, snapshot: ClusterSnapshot) {
        self.unread = Some(snapshot);
    }

    pub(super) fn take_snapshot(&mut self) -> Option<ClusterSnapshot> {
        self.unread.take()
    }

    /// Returns whether the outages have changed.
    pub(super) fn update_outages(
        &mut self,
        reports: &[NodeReport],
        cluster: &Cluster,
        booked: &UnitSet,
    ) -> bool {
        let outages = self.inventory.outages(reports, cluster, booked);
        let have_changed = outages != self.outages;
        self.outages = outages;
        have_changed
    }

    /// By name, for the nodes of the cluster that the engine still has.
    pub(super) fn node_statuses(&self, reports: &[NodeReport]) -> BTreeMap<String, NodeStatus> {
        let (mut statuses, now) = (BTreeMap::new(), slotwise_engines::now());
        for (report, down) in self.inventory.down(reports).flatten() {
            let mut foreign = Amounts::new();
            let mut down = down;
            for load in report.loads.iter().filter(|it| it.from.is_none_or(|from| from <= now)) {
                if load.from.is_some() && load.amounts == report.node.amounts {
                    down = down.or(Some("reserved in Slurm"));
                } else {
                    external::add(&mut foreign, &load.amounts);
                }
            }
            let status = NodeStatus { down: down.map(String::from), foreign };
            statuses.insert(report.node.name.clone(), status);
        }
        statuses
    }
}

//! Finding units for what Slurm has given a job. Slurm counts them and does not name them, so any will do.

use std::collections::HashMap;

use slotwise_core::{Cluster, NodeId, Span, UnitSet};
use slotwise_engines::external::MirroredRun;

use crate::inventory::Inventory;

/// The one level of which Slurm may give the same to several jobs.
const CORE: &str = "core";

/// Why a job that runs in Slurm cannot be a running job here. The words complete "job 7 ...".
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(in crate::daemon) enum NoRoom {
    #[error("runs in Slurm, on cores that another job has too")]
    Crowded,
    #[error("runs in Slurm, on nodes that slotwise cannot see")]
    Unseen,
}

/// The units that running jobs hold.
#[derive(Default)]
pub(in crate::daemon) struct Floor {
    booked: UnitSet,
    /// What has been taken since. One set for the whole cluster would be copied for each job.
    taken: HashMap<NodeId, UnitSet>,
}

impl Floor {
    pub(in crate::daemon) fn new(booked: UnitSet) -> Self {
        Self { booked, taken: HashMap::new() }
    }

    /// Amounts are rounded up to units, so the last job on a full node may get fewer than its share.
    pub(in crate::daemon) fn take(
        &mut self,
        run: &MirroredRun,
        inventory: &Inventory,
        cluster: &Cluster,
    ) -> Result<UnitSet, NoRoom> {
        let (mut found, mut is_seen) = (Vec::new(), false);
        for (name, amounts) in &run.nodes {
            let Some(node) = cluster.find_node(name) else { continue };
            let (taken, mut spans) = (self.taken.entry(node).or_default(), Vec::new());
            for (level, all, scale) in inventory.levels_on(node, cluster) {
                let mut wanted = amounts.get(level).map_or(0, |&amount| scale.units_for(amount));
                for free in self.booked.gaps(all).flat_map(|gap| taken.gaps(gap)) {
                    let count = wanted.min(free.len());
                    spans.extend((count > 0).then(|| Span::new(free.start, free.start + count)));
                    wanted -= count;
                }
                if wanted > 0 && level == CORE {
                    return Err(NoRoom::Crowded);
                }
            }
            is_seen |= !spans.is_empty();
            found.push((node, UnitSet::from_iter(spans)));
        }
        if !is_seen {
            return Err(NoRoom::Unseen);
        }
        for (node, units) in &found {
            self.taken.entry(*node).and_modify(|taken| *taken = taken.union(units));
        }
        Ok(found.iter().flat_map(|(_, units)| units.spans()).copied().collect())
    }
}

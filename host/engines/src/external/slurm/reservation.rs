//! Slurm's reservations, which no job from outside may overlap.

use std::collections::HashMap;

use slotwise_core::Time;
use slotwise_formats::syntax::parse_indexes;

use super::error::Error;
use super::gres::cores_and_memory;
use super::hosts;
use super::listing::{NodeRecord, Pairs};
use crate::external::Load;

/// Slurm rounds a job's limit up to minutes, and starts the job a little after it was decided on.
/// A job that was planned to end just as a reservation begins would then be held back.
const LEAD: Time = 90;

#[derive(Debug)]
pub(super) struct Reservation<'a> {
    pub(super) name: &'a str,
    pub(super) start: Time,
    end: Option<Time>,
    /// With how many cores of each, if not the whole node.
    nodes: HashMap<String, Option<u32>>,
}

impl<'a> Reservation<'a> {
    pub(super) fn of(pairs: &'a Pairs) -> Result<Self, Error> {
        let names = hosts::names(pairs.text("Nodes")?).map_err(|_| pairs.odd("Nodes"))?;
        // 22.05 may not say which cores it has, and then any node may have all but one for each other node.
        let others = u32::try_from(names.len()).unwrap_or(u32::MAX).saturating_sub(1);
        let most = pairs.number("CoreCnt")?.checked_sub(others).filter(|&cores| cores > 0);
        let most = most.filter(|_| !pairs.has("CoreIDs"));
        let mut nodes = HashMap::from_iter(names.into_iter().map(|name| (name, most)));
        for (node, ids) in pairs.every("NodeName").zip(pairs.every("CoreIDs")) {
            let cores = match ids {
                "" | "(null)" => 0,
                ids => parse_indexes(ids).map_err(|_| pairs.odd("CoreIDs"))?.len(),
            };
            nodes.insert(node.into(), Some(cores as u32));
        }
        let mut start: Time =
            pairs.text("StartTime")?.parse().map_err(|_| pairs.odd("StartTime"))?;
        let mut end: Option<Time> = pairs.text("EndTime")?.parse().ok();
        // It moves with the clock, and each move of it would be a reason to plan afresh.
        if pairs.text("Flags")?.contains("TIME_FLOAT") {
            (start, end) = (start - start % 60, end.map(|end| end - end % 60 + 60));
        }
        Ok(Self { name: pairs.text("ReservationName")?, start, end, nodes })
    }

    pub(super) fn has_node(&self, name: &str) -> bool {
        self.nodes.contains_key(name)
    }

    pub(super) fn is_over(&self, now: Time) -> bool {
        self.end.is_some_and(|end| end <= now)
    }

    /// `used` is how many of the node's cores its own jobs hold, which are loads already.
    pub(super) fn load(&self, node: &NodeRecord, used: u32) -> Option<Load> {
        let amounts = match *self.nodes.get(&node.name)? {
            Some(cores) if cores < node.cores() => cores_and_memory(cores.saturating_sub(used), 0),
            _ => node.to_node().amounts.clone(),
        };
        (!amounts.is_empty()).then(|| Load {
            amounts,
            from: Some(self.start - LEAD),
            until: self.end,
        })
    }
}

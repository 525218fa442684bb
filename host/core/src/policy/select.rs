//! What the `select` policy is asked, and what it answers.

use std::sync::Arc;

use super::{Answer, JobSummary, Policy};
use crate::cluster::saturated;
use crate::resources::portion::Portion;
use crate::{Cluster, NODE, NodeId, Span, State, UnitSet};

/// A node that could supply some of a job's units.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The node.
    pub node: NodeId,
    /// Its units that are free throughout the job's window.
    pub free_units: u32,
    /// All its units.
    pub total_units: u32,
    /// The others.
    pub(crate) held: Portion,
}

/// The nodes that one job may be given.
#[derive(Debug)]
pub struct Candidates {
    /// Lowest first.
    pub nodes: Vec<Candidate>,
    /// Whether the policy has not yet answered for this plan.
    pub is_first: bool,
}

impl Candidates {
    /// For each block of `per` in each node, how much of a leaf level is free there, up to [`u32::MAX`].
    pub fn free_counts(&self, cluster: &Cluster, level: &str, per: &str) -> Vec<u32> {
        let (is_per_node, level) = (per == NODE, cluster.find_level(level));
        let Some(per) = cluster.find_level(per) else { return Vec::new() };
        let mut counts = Vec::with_capacity(self.nodes.len());
        for Candidate { node, total_units, held, .. } in &self.nodes {
            let layout = cluster.layout(cluster.cell(cluster.node_cell(*node)));
            let level = level.filter(|level| layout.leaves[level.index()].count > 0);
            let free_in = |block: Span| {
                let Some(level) = level else { return 0 };
                let mut free = 0_u64;
                for run in layout.runs_within(level, block) {
                    let units = run.units.clip(block);
                    free = free.saturating_add(run.amount_of(units.len() - held.count_in(units)));
                }
                saturated(free)
            };
            if is_per_node {
                counts.push(free_in(Span::new(0, *total_units)));
                continue;
            }
            for run in &layout.runs[per.index()] {
                counts.extend(run.blocks_within(run.units).map(free_in));
            }
        }
        counts
    }
}

/// Where the `select` policy wants a job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preference {
    /// One for each candidate. The request is filled from the highest down.
    pub scores: Vec<f64>,
    /// Where these include some of a node's units of a leaf level, the job should get no others.
    pub units: UnitSet,
}

/// Decides where a job runs, once its time is known.
pub trait Select: Policy {
    /// Ranks the candidates, and may choose within them.
    fn rank(
        &mut self,
        state: &Arc<State>,
        job: &JobSummary,
        candidates: &Arc<Candidates>,
    ) -> Answer<Preference>;

    /// Runs `work`, which the host does for this policy's sake, and counts it as the policy's.
    fn on_behalf(&mut self, work: &mut dyn FnMut());
}

//! Evicts the job that loses the least work.
//!
//! A process of an elastic job says what it would lose. Any other job loses all the time that it
//! has run, on all of its units.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Preempt, Result, Span, cluster, plugin};

#[derive(Default, Deserialize, Serialize)]
struct LeastInvested {
    /// Takes processes off one node after another, largest first, whatever they have invested.
    by_machine: bool,
}

impl Preempt for LeastInvested {
    fn rank_victims(&mut self, _: Option<&Job>, candidates: &[Job]) -> Result<Vec<f64>> {
        let (now, ids) = (cluster::now() as f64, Vec::from_iter(candidates.iter().map(|it| it.id)));
        let [started, initialised, investment, node] =
            ["started", "initialised", "investment", "node"]
                .map(|key| cluster::job_numbers(&ids, key));
        let nodes = if initialised.iter().any(Option::is_some) { nodes() } else { Vec::new() };
        let has_others = initialised.contains(&None);

        // The first difference decides, and the lowest goes first.
        let key = |index: usize| {
            let (run, units) =
                (now - started[index].unwrap_or(now), f64::from(candidates[index].units));
            let Some(is_initialised) = initialised[index] else {
                return [1.0, units * run, 0.0, 0.0, 0.0];
            };
            let lost = investment[index].unwrap_or(run) * if has_others { units } else { 1.0 };
            let on = node[index].and_then(|node| nodes.get(node as usize));
            let (depth, memory) = on.copied().unwrap_or_default();
            match node[index].filter(|_| self.by_machine) {
                Some(node) => [0.0, -memory, node, run, 0.0],
                None => [is_initialised, lost, -depth, -memory, run],
            }
        };
        let mut order: Vec<([f64; 5], usize)> =
            (0..ids.len()).map(|index| (key(index), index)).collect();
        order.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        let mut scores = vec![0.0; ids.len()];
        order.iter().enumerate().for_each(|(place, &(_, index))| scores[index] = -(place as f64));
        Ok(scores)
    }
}

/// The depth of each node's `pool`, which is a path such as `lab/large`, and its memory.
fn nodes() -> Vec<(f64, f64)> {
    let all = [Span { first: 0, last: cluster::total_units() - 1 }];
    let depth = |pool: Option<String>| {
        pool.map_or(0, |path| path.split('/').filter(|part| !part.is_empty()).count()) as f64
    };
    let memory = cluster::node_counts("memory", &all).into_iter().map(f64::from);
    cluster::node_texts("pool").into_iter().map(depth).zip(memory).collect()
}

plugin!(LeastInvested: preempt);

//! Evicts the job that started last, which has had the least time to get anywhere.
//!
//! Before age counts, jobs of the type `evict_last` are spared, and then the first task of each
//! job, which the others may not be able to do without.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Preempt, Result, cluster, plugin};

/// More than any two starts are apart.
const TIER: f64 = (1_u64 << 42) as f64;

#[derive(Default, Deserialize, Serialize)]
struct Youngest {}

impl Preempt for Youngest {
    fn rank_victims(&mut self, _: Option<&Job>, candidates: &[Job]) -> Result<Vec<f64>> {
        let ids: Vec<_> = candidates.iter().map(|job| job.id).collect();
        let [started, originator] = ["started", "originator"]
            .map(|key| cluster::job_numbers(&ids, key).into_iter().map(Option::unwrap_or_default));
        let opted_out = cluster::job_texts(&ids, "type.evict_last");
        let tiers = originator.zip(opted_out).map(|(first, it)| first + it.map_or(0.0, |_| 2.0));
        Ok(started.zip(tiers).map(|(started, tier)| started - tier * TIER).collect())
    }
}

plugin!(Youngest: preempt);

//! Evicts the job that started last, which has had the least time to get anywhere.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Preempt, Result, cluster, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Youngest {}

impl Preempt for Youngest {
    fn rank_victims(&mut self, _: Option<&Job>, candidates: &[Job]) -> Result<Vec<f64>> {
        let ids: Vec<_> = candidates.iter().map(|job| job.id).collect();
        Ok(cluster::job_numbers(&ids, "started")
            .into_iter()
            .map(Option::unwrap_or_default)
            .collect())
    }
}

plugin!(Youngest: preempt);

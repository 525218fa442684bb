//! Evicts the job that loses the least work: its units times the time that it has run.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Preempt, Result, cluster, plugin};

#[derive(Default, Deserialize, Serialize)]
struct LeastInvested {}

impl Preempt for LeastInvested {
    fn rank_victims(&mut self, _: Option<&Job>, candidates: &[Job]) -> Result<Vec<f64>> {
        let (now, ids) =
            (cluster::now() as f64, Vec::from_iter(candidates.iter().map(|job| job.id)));
        let lost = |(job, started): (&Job, Option<f64>)| {
            f64::from(job.units) * (now - started.unwrap_or(now))
        };
        Ok(candidates
            .iter()
            .zip(cluster::job_numbers(&ids, "started"))
            .map(|job| -lost(job))
            .collect())
    }
}

plugin!(LeastInvested: preempt);

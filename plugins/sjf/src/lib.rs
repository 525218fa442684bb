//! Shortest job first. Long jobs can starve under it, unless the host's wait limit is set.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Order, Result, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Sjf {}

impl Order for Sjf {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        Ok(jobs.iter().map(|job| -f64::from(job.walltime)).collect())
    }
}

plugin!(Sjf: order; LastingScores);

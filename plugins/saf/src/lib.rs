//! Smallest area first, as studied by Carastan-Santos et al. (CCGrid 2019).

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Order, Result, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Saf {}

impl Order for Saf {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        Ok(jobs.iter().map(|job| -f64::from(job.walltime) * f64::from(job.units)).collect())
    }
}

plugin!(Saf: order; LastingScores);

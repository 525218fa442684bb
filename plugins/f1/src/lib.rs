//! F1, from "Obtaining Dynamic Scheduling Policies with Simulation and Machine Learning" by
//! Carastan-Santos and de Camargo (SC 2017).

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Order, Result, cluster, plugin};

#[derive(Deserialize, Serialize)]
struct F1 {
    /// How much an early submission counts. The default was fitted to 256 nodes.
    age_weight: f64,
}

impl Default for F1 {
    fn default() -> Self {
        Self { age_weight: 870.0 }
    }
}

impl Order for F1 {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        // The formula expects times that count from the start of a log, not from 1970.
        let origin = cluster::origin();
        let cost = |job: &Job| {
            let submitted = (job.submitted - origin).max(1) as f64;
            f64::from(job.walltime).log10() * f64::from(job.units)
                + self.age_weight * submitted.log10()
        };
        Ok(jobs.iter().map(|job| -cost(job)).collect())
    }
}

plugin!(F1: order; LastingScores);

//! First in, first out.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Order, Result, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Fifo {}

impl Order for Fifo {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        Ok(jobs.iter().map(|job| -(job.submitted as f64)).collect())
    }
}

plugin!(Fifo: order; LastingScores);

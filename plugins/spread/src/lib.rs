//! Evens the load, so that jobs share a node's caches and network with as few others as they can.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Candidate, Job, Result, Select, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Spread {}

impl Select for Spread {
    fn rank(&mut self, _: &Job, candidates: &[Candidate]) -> Result<Vec<f64>> {
        Ok(candidates
            .iter()
            .map(|node| f64::from(node.free_units) / f64::from(node.total_units))
            .collect())
    }
}

plugin!(Spread: select);

//! Best fit, which keeps whole nodes free for the jobs that need them.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Candidate, Job, Result, Select, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Pack {}

impl Select for Pack {
    fn rank(&mut self, _: &Job, candidates: &[Candidate]) -> Result<Vec<f64>> {
        Ok(candidates.iter().map(|node| -f64::from(node.free_units)).collect())
    }
}

plugin!(Pack: select);

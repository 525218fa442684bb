//! Puts each job where the rest of the cluster stays most useful to jobs like those that run and wait.
//!
//! The idea of measuring fragments by the mix of jobs is from "Beware of Fragmentation" (Weng et al.,
//! USENIX ATC 2023). Unlike that paper, this counts how many jobs of a kind a node could still take,
//! and prices the gaps in shared GPUs.

mod hardware;
mod mix;
mod need;
mod prices;
mod ranking;
mod reach;
mod room;

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Candidate, Job, Result, Select, cluster, plugin, vacancy};

use ranking::Ranking;

const GPU: &str = "gpu";

#[derive(Deserialize, Serialize)]
struct LeastWaste {
    /// The level that is most worth keeping usable. On a cluster without GPUs, by default,
    /// all levels count the same.
    scarce: String,
    #[serde(skip)]
    ranking: Option<Ranking>,
}

impl Default for LeastWaste {
    fn default() -> Self {
        Self { scarce: GPU.into(), ranking: None }
    }
}

impl Select for LeastWaste {
    fn rank(&mut self, job: &Job, candidates: &[Candidate]) -> Result<Vec<f64>> {
        if vacancy::is_first() {
            self.ranking = None;
        }
        if self.scarce != GPU && cluster::capacity(&self.scarce) == 0 {
            let (scarce, levels) = (&self.scarce, cluster::leaf_levels().join(", "));
            return Err(format!(
                "`scarce` is `{scarce}`, which the cluster lacks; try one of {levels}"
            )
            .into());
        }
        if candidates.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.ranking.get_or_insert_with(|| Ranking::new(&self.scarce)).rank(job, candidates))
    }
}

plugin!(LeastWaste: select);

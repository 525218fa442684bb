//! First come, first served, with no backfilling.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Place, Result, board, cluster, plugin, ready_offers};

#[derive(Default, Deserialize, Serialize)]
struct Fcfs {}

impl Place for Fcfs {
    fn plan(&mut self, jobs: &[Job]) -> Result {
        let now = cluster::now();
        // A job that waits for another job, or that never fits, must not hold up the queue.
        for (job, offer) in ready_offers(jobs, now).take_while(|(_, offer)| offer.start == now) {
            board::book(job.id, offer);
        }
        Ok(())
    }
}

plugin!(Fcfs: place; PullsJobs);

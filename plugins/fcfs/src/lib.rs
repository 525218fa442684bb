//! First come, first served, with no backfilling.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Place, Result, board, cluster, plugin, ready_jobs};

#[derive(Default, Deserialize, Serialize)]
struct Fcfs {}

impl Place for Fcfs {
    fn plan(&mut self, jobs: &[Job]) -> Result {
        let now = cluster::now();
        // A job that waits for another job, or that never fits, must not hold up the queue.
        for job in ready_jobs(jobs) {
            match board::earliest(job.id, now, None) {
                Some(offer) if offer.start == now => board::book(job.id, offer),
                Some(_) => break,
                None => {}
            }
        }
        Ok(())
    }
}

plugin!(Fcfs: place; PullsJobs);

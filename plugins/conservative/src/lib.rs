//! Conservative backfilling, and with `depth` the hybrid between it and EASY.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Place, Result, Time, board, cluster, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Conservative {
    /// How many jobs that must wait get a booking. Later ones start only if they fit now.
    depth: Option<u32>,
}

impl Place for Conservative {
    fn plan(&mut self, mut jobs: &[Job]) -> Result {
        let (now, is_forecast) = (cluster::now(), board::is_forecast());
        let mut bookings_left = self.depth.unwrap_or(u32::MAX);
        loop {
            if !is_forecast {
                jobs = up_to_the_last_that_could_start(jobs, now);
            }
            let Some(job) = jobs.split_off_first() else { return Ok(()) };
            let not_after = (bookings_left == 0).then_some(now);
            if board::book_earliest(job.id, now, not_after).is_some_and(|offer| offer.start > now) {
                bookings_left -= 1;
            }
        }
    }
}

/// Bookings only take away, so the jobs behind that one cannot change what starts now.
fn up_to_the_last_that_could_start(jobs: &[Job], now: Time) -> &[Job] {
    let could_start = |job: &Job| job.ready && board::earliest(job.id, now, Some(now)).is_some();
    &jobs[..jobs.iter().rposition(could_start).map_or(0, |last| last + 1)]
}

plugin!(Conservative: place);

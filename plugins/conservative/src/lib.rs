//! Conservative backfilling, and with `depth` the hybrid between it and EASY.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Place, Result, board, cluster, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Conservative {
    /// How many jobs that must wait get a booking. Later ones start only if they fit now.
    depth: Option<u32>,
}

impl Place for Conservative {
    fn plan(&mut self, jobs: &[Job]) -> Result {
        let (now, is_forecast) = (cluster::now(), board::is_forecast());
        let (mut bookings_left, mut startable) = (self.depth.unwrap_or(u32::MAX), 0);
        for (position, job) in (0..).zip(jobs) {
            if !is_forecast {
                // Bookings only take away, so once no job could start now, the rest do not matter.
                let Some(next) = board::next_startable(position.max(startable), None) else {
                    break;
                };
                startable = next;
            }
            let not_after = (bookings_left == 0).then_some(now);
            if board::book_earliest(job.id, now, not_after).is_some_and(|offer| offer.start > now) {
                bookings_left -= 1;
            }
        }
        Ok(())
    }
}

plugin!(Conservative: place);

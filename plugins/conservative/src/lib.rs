//! Conservative backfilling, and with `depth` the hybrid between it and EASY.

mod cursor;
mod skim;

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Place, Result, board, bookable_jobs, cluster, plugin};

use cursor::Cursor;
use skim::Skimmer;

#[derive(Default, Deserialize, Serialize)]
struct Conservative {
    /// How many jobs that must wait get a booking. Later ones start only if they fit now.
    depth: Option<u32>,
}

impl Place for Conservative {
    fn plan(&mut self, jobs: &[Job]) -> Result {
        let (now, mut bookings_left) = (cluster::now(), self.depth.unwrap_or(u32::MAX));
        let (mut queue, mut cursor) = (bookable_jobs(jobs), Cursor::default());
        // A depth counts every booking, so none can be left out.
        let mut skimmer = self.depth.is_none().then(Skimmer::default);
        let (mut passed, mut forecast) = (0, Forecast::default());
        while bookings_left > 0 {
            if !forecast.is_wanted(passed) {
                // A start may have made bookings for later matter, so the board has the last word.
                if cursor.next_start(now).is_none() {
                    if !forecast.ask(passed) {
                        break;
                    }
                } else if skimmer.as_mut().is_some_and(|it| it.finish(cursor, passed, now)) {
                    break;
                }
            }
            let Some(job) = queue.next() else { break };
            if board::book_earliest(job.id, now, None).is_some_and(|offer| offer.start > now) {
                bookings_left -= 1;
            }
            cursor.pass(job.id);
            passed += 1;
        }
        while bookings_left == 0
            && let Some(job) = board::next_startable_job(cursor.last(), None)
        {
            board::book_earliest(job.id, now, Some(now));
            cursor.pass(job.id);
        }
        Ok(())
    }
}

/// Whether bookings for later matter, as the board last said.
#[derive(Default)]
struct Forecast {
    /// Until so many jobs are passed, the board is not asked again.
    until: usize,
    is_over: bool,
}

impl Forecast {
    fn is_wanted(&mut self, passed: usize) -> bool {
        passed < self.until || (!self.is_over && self.ask(passed))
    }

    fn ask(&mut self, passed: usize) -> bool {
        self.is_over = !board::is_forecast();
        self.until = if self.is_over { 0 } else { 2 * passed + 1 };
        !self.is_over
    }
}

plugin!(Conservative: place; PullsJobs);

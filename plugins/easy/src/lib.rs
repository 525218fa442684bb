//! EASY backfilling.
//!
//! The first job that must wait is promised a time, but no particular units: pinning it to the
//! lowest ones would block backfills that leave it enough others.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, JobId, Offer, Place, Result, Time, board, cluster, plugin, ready_offers};

#[derive(Default, Deserialize, Serialize)]
struct Easy {
    backfill: Backfill,
}

/// The order in which the jobs behind the first are tried.
#[derive(Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Backfill {
    #[default]
    Queue,
    Shortest,
}

impl Place for Easy {
    fn plan(&mut self, jobs: &[Job]) -> Result {
        let now = cluster::now();
        let Some((head, promise)) = start_until_one_waits(jobs, now) else { return Ok(()) };
        let head_offer = || {
            board::earliest(head, promise.start, Some(promise.start))
                .filter(|offer| offer.end <= promise.end)
        };
        let backfill = |job: Job| {
            let offer = board::book_earliest(job.id, now, Some(now));
            if offer.is_some_and(|offer| offer.end > promise.start && head_offer().is_none()) {
                board::unbook(job.id);
            }
        };

        let mut last = head;
        let startable = std::iter::from_fn(|| {
            let next = board::next_startable_job(Some(last), Some((head, promise.start)));
            next.inspect(|job| last = job.id)
        });
        match self.backfill {
            Backfill::Queue => startable.for_each(backfill),
            Backfill::Shortest => {
                let mut startable = Vec::from_iter(startable);
                startable.sort_by_key(|job| job.walltime);
                startable.into_iter().for_each(backfill);
            }
        }
        if board::is_forecast() {
            // The booking keeps queues of lower priority off the promise too.
            board::book_earliest(head, promise.start, Some(promise.start));
        }
        Ok(())
    }
}

/// Returns that one, and when it could start.
fn start_until_one_waits(jobs: &[Job], now: Time) -> Option<(JobId, Offer)> {
    ready_offers(jobs, now).find_map(|(job, offer)| {
        if offer.start > now {
            return Some((job.id, offer));
        }
        board::book(job.id, offer);
        None
    })
}

plugin!(Easy: place; PullsJobs);

#[cfg(test)]
mod tests {
    use slotwise_sdk::testing::{self, job};

    use super::*;

    #[test]
    fn the_shortest_backfills_first_if_asked_and_the_promise_holds() {
        testing::with_world(|world| {
            world.total_units = 3;
            world.running = vec![(Job { units: 2, walltime: 100, ..job(9) }, 0)];
        });
        let jobs = [(1, 3, 10), (2, 1, 101), (3, 1, 90), (4, 1, 20)]
            .map(|(id, units, walltime)| Job { units, walltime, ..job(id) });
        for (backfill, winner) in [(Backfill::Queue, 3), (Backfill::Shortest, 4)] {
            assert_eq!(
                testing::plan(&mut Easy { backfill }, &jobs).unwrap(),
                [(1, 100), (winner, 0)].into()
            );
        }
    }
}

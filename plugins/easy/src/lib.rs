//! EASY backfilling.
//!
//! The first job that must wait is promised a time, but no particular units: pinning it to the
//! lowest ones would block backfills that leave it enough others.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Offer, Place, Result, Time, board, cluster, plugin};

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
        let Some((position, promise)) = start_until_one_waits(jobs, now) else { return Ok(()) };
        let head = &jobs[position as usize];
        let head_offer = || {
            board::earliest(head.id, promise.start, Some(promise.start))
                .filter(|offer| offer.end <= promise.end)
        };
        let backfill = |job: &Job| {
            let offer = board::book_earliest(job.id, now, Some(now));
            if offer.is_some_and(|offer| offer.end > promise.start && head_offer().is_none()) {
                board::unbook(job.id);
            }
        };

        let after = |last: u32| board::next_startable(last + 1, Some((head.id, promise.start)));
        match self.backfill {
            Backfill::Queue => {
                let mut last = position;
                while let Some(next) = after(last) {
                    backfill(&jobs[next as usize]);
                    last = next;
                }
            }
            Backfill::Shortest if after(position).is_some() => {
                let rest = jobs[position as usize + 1..].iter().filter(|job| job.ready);
                let mut rest: Vec<&Job> = rest.collect();
                rest.sort_by_key(|job| job.walltime);
                rest.into_iter().for_each(backfill);
            }
            Backfill::Shortest => {}
        }
        // The booking keeps queues of lower priority off the promise too.
        board::book_earliest(head.id, promise.start, Some(promise.start));
        Ok(())
    }
}

/// Returns the position of that one, and when it could start.
fn start_until_one_waits(jobs: &[Job], now: Time) -> Option<(u32, Offer)> {
    (0..).zip(jobs).filter(|(_, job)| job.ready).find_map(|(position, job)| {
        let offer = board::earliest(job.id, now, None)?;
        if offer.start > now {
            return Some((position, offer));
        }
        board::book(job.id, offer);
        None
    })
}

plugin!(Easy: place);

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

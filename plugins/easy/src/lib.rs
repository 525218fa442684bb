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
        let mut queue = jobs.iter().filter(|job| job.ready);
        let Some((head, promise)) = start_until_one_waits(&mut queue, now) else { return Ok(()) };
        let head_offer = || {
            board::earliest(head.id, promise.start, Some(promise.start))
                .filter(|offer| offer.end <= promise.end)
        };

        let mut rest: Vec<&Job> = queue.collect();
        if self.backfill == Backfill::Shortest {
            rest.sort_by_key(|job| job.walltime);
        }
        for job in rest {
            let Some(offer) = board::book_earliest(job.id, now, Some(now)) else { continue };
            if offer.end > promise.start && head_offer().is_none() {
                board::unbook(job.id);
            }
        }
        // The booking keeps queues of lower priority off the promise too.
        board::book_earliest(head.id, promise.start, Some(promise.start));
        Ok(())
    }
}

fn start_until_one_waits<'a>(
    queue: &mut impl Iterator<Item = &'a Job>,
    now: Time,
) -> Option<(&'a Job, Offer)> {
    queue.find_map(|job| {
        let offer = board::earliest(job.id, now, None)?;
        if offer.start > now {
            return Some((job, offer));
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

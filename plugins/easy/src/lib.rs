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

//! Deciding who starts without booking the whole queue.
//!
//! A *skim* leaves out the jobs that cannot start before a horizon. Any booking that ends by then is
//! the one that the whole plan has. One that ends later may not be, so that job is left out too, and
//! the horizon draws back to when it could start. If that is now, the skim has failed.

use slotwise_sdk::{JobId, Time, board};

use super::cursor::Cursor;

/// So many jobs are booked before the first skim. Most cycles are over by then.
const BOOKED_FIRST: usize = 32;

#[derive(Default)]
pub struct Skimmer {
    /// How many more jobs than that are to be booked before the next. It grows by what a skim has cost in vain.
    put_off: usize,
    /// How far ahead the skims have had to look, in seconds.
    reach: Time,
}

impl Skimmer {
    /// Books all that starts of the rest of the queue, or else nothing, and returns which.
    pub fn finish(&mut self, mut cursor: Cursor, passed: usize, now: Time) -> bool {
        if passed < BOOKED_FIRST + self.put_off {
            return false;
        }
        let first = cursor.next_start(now).and_then(|job| board::earliest(job, now, None));
        self.reach = 2 * first.map_or(0, |offer| offer.end - now).max(self.reach);
        let mut booked = Vec::new();
        if self.skim(cursor, now, &mut booked) && !board::is_forecast() {
            return true;
        }
        self.put_off = 2 * passed + booked.len();
        booked.into_iter().rev().for_each(board::unbook);
        false
    }

    fn skim(&mut self, mut cursor: Cursor, now: Time, booked: &mut Vec<JobId>) -> bool {
        let mut horizon = now + self.reach;
        while cursor.next_start(now).is_some() {
            let Some((job, soonest)) = board::next_job_before(cursor.last(), horizon) else {
                return false;
            };
            match board::earliest(job.id, soonest, Some(horizon)) {
                Some(offer) if offer.end <= horizon => {
                    board::book(job.id, offer);
                    booked.push(job.id);
                }
                offer => {
                    self.reach = offer.map_or(0, |it| it.end - it.start).max(self.reach);
                    horizon = soonest;
                }
            }
            if horizon <= now {
                return false;
            }
            cursor.pass(job.id);
        }
        true
    }
}

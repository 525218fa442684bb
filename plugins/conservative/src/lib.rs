//! Conservative backfilling, and with `depth` the hybrid between it and EASY.

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, JobId, Place, Result, Time, board, bookable_jobs, cluster, plugin};

#[derive(Default, Deserialize, Serialize)]
struct Conservative {
    /// How many jobs that must wait get a booking. Later ones start only if they fit now.
    depth: Option<u32>,
}

impl Place for Conservative {
    fn plan(&mut self, jobs: &[Job]) -> Result {
        let (now, mut bookings_left) = (cluster::now(), self.depth.unwrap_or(u32::MAX));
        let (mut queue, mut progress) = (bookable_jobs(jobs), Progress::default());
        while bookings_left > 0
            && progress.is_worth_going_on(now)
            && let Some(job) = queue.next()
        {
            if board::book_earliest(job.id, now, None).is_some_and(|offer| offer.start > now) {
                bookings_left -= 1;
            }
            progress.pass(job.id);
        }
        let mut last = progress.last;
        while bookings_left == 0
            && let Some(job) = board::next_startable_job(last, None)
        {
            board::book_earliest(job.id, now, Some(now));
            last = Some(job.id);
        }
        Ok(())
    }
}

/// Outside a forecast, bookings only take away. So once no job could start now, the rest do not matter.
#[derive(Default)]
struct Progress {
    last: Option<JobId>,
    passed: u32,
    /// Until so many jobs are passed, the board is not asked again whether it wants a forecast.
    forecast_until: u32,
    is_forecast_over: bool,
    /// A job still to come that could start when it was last looked at. None before it could.
    startable: Option<JobId>,
}

impl Progress {
    fn pass(&mut self, job: JobId) {
        (self.last, self.passed) = (Some(job), self.passed + 1);
        self.startable.take_if(|startable| *startable == job);
    }

    /// A start may have made later bookings matter, so the board has the last word.
    fn is_worth_going_on(&mut self, now: Time) -> bool {
        self.passed < self.forecast_until
            || (!self.is_forecast_over && self.ask_whether_forecast())
            || self.could_start_another(now)
            || self.ask_whether_forecast()
    }

    fn ask_whether_forecast(&mut self) -> bool {
        self.is_forecast_over = !board::is_forecast();
        self.forecast_until = if self.is_forecast_over { 0 } else { 2 * self.passed + 1 };
        !self.is_forecast_over
    }

    fn could_start_another(&mut self, now: Time) -> bool {
        if self.startable.is_none_or(|job| board::earliest(job, now, Some(now)).is_none()) {
            let next = board::next_startable_job(self.startable.or(self.last), None);
            self.startable = next.map(|job| job.id);
        }
        self.startable.is_some()
    }
}

plugin!(Conservative: place; PullsJobs);

//! A place in the queue, and whether a job behind it could start.

use slotwise_sdk::{JobId, Time, board};

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    last: Option<JobId>,
    /// A job still to come that could start when it was last looked at. None before it could.
    startable: Option<JobId>,
}

impl Cursor {
    pub fn last(self) -> Option<JobId> {
        self.last
    }

    pub fn pass(&mut self, job: JobId) {
        self.last = Some(job);
        self.startable.take_if(|startable| *startable == job);
    }

    /// The first job still to come that could start now.
    pub fn next_start(&mut self, now: Time) -> Option<JobId> {
        if self.startable.is_none_or(|job| board::earliest(job, now, Some(now)).is_none()) {
            let next = board::next_startable_job(self.startable.or(self.last), None);
            self.startable = next.map(|job| job.id);
        }
        self.startable
    }
}

//! A place in the queue, and whether a job behind it might start.

use slotwise_sdk::{JobId, Time, board};

#[derive(Clone, Copy, Default)]
pub struct Cursor {
    last: Option<JobId>,
    /// The first job still to come that might start, when that was last looked at.
    candidate: Option<JobId>,
    /// Whether that one cannot start as things are, but might after further bookings.
    is_in_doubt: bool,
    /// An earlier candidate that is still to come. Neither it nor any job before it can start.
    ruled_out: Option<JobId>,
}

impl Cursor {
    pub fn last(self) -> Option<JobId> {
        self.last
    }

    pub fn pass(&mut self, job: JobId) {
        self.last = Some(job);
        if self.candidate == Some(job) {
            *self = Self { last: self.last, ..Self::default() };
        }
        self.ruled_out.take_if(|ruled_out| *ruled_out == job);
    }

    /// The first job still to come that might start now.
    pub fn next_start(&mut self, now: Time) -> Option<JobId> {
        let holds = |job| self.is_in_doubt || board::earliest(job, now, Some(now)).is_some();
        if !self.candidate.is_some_and(holds) {
            let next = board::next_startable_job(self.ruled_out.or(self.last), None);
            let before = std::mem::replace(&mut self.candidate, next.map(|job| job.id));
            self.is_in_doubt = before.is_some() && before == self.candidate;
            self.ruled_out = before.filter(|_| !self.is_in_doubt).or(self.ruled_out);
        }
        self.candidate
    }
}

//! The last free units, which are kept for brief jobs that have not come yet.
//!
//! A long job that takes them gains a little, and every brief job after it waits for hours.

use slotwise_sdk::{Job, Time, board, cluster};

use crate::outlook::Outlook;

/// A job with a larger share of the cluster has been waited for, and always starts.
const NARROW: f64 = 0.1;
/// By then all running jobs have ended, so what is not free is out of service.
const FAR_OFF: Time = 3650 * 86_400;

pub const REMARK: &str = "fits now, but the last free units are kept for brief jobs";

/// The board is asked only once it matters.
#[derive(Default)]
pub struct Headroom {
    free: Option<u32>,
    in_service: Option<u32>,
}

fn free_at(time: Time) -> u32 {
    board::free(time, time + 1).iter().map(|span| span.last - span.first + 1).sum()
}

impl Headroom {
    /// Whether a job that fits now must leave its units free.
    pub fn holds_back(&mut self, job: &Job, outlook: &mut Outlook<'_>) -> bool {
        let (share, now, units) = (outlook.headroom, outlook.now, f64::from(job.units));
        let kept = |all: u32| {
            if units > NARROW * f64::from(all) { 0.0 } else { (share * f64::from(all)).round() }
        };
        let most = kept(cluster::total_units());
        if most == 0.0 || outlook.is_brief(job) || outlook.is_long_overdue(job) {
            return false;
        }
        let left = f64::from(*self.free.get_or_insert_with(|| free_at(now))) - units;
        left < most
            && left.max(0.0) < kept(*self.in_service.get_or_insert_with(|| free_at(now + FAR_OFF)))
    }

    pub fn note_start(&mut self, job: &Job) {
        self.free = self.free.map(|free| free.saturating_sub(job.units));
    }
}

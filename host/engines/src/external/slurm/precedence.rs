//! The order in which Slurm's own scheduler takes the waiting jobs.

use std::cmp::Reverse;
use std::collections::HashMap;

use slotwise_core::Time;

use super::listing::{JobRecord, Listing, id_of};
use super::task_list::TaskList;
use crate::external::{Standing, Standings};

/// What Slurm puts before any priority: whether a job is in a reservation, and then its partition's tier.
pub(super) type Class = (bool, u32);

/// What settles equal priorities, the least first: the submission, the id and the task.
pub(super) type Seniority = (Time, u32, u32);

/// The `PriorityTier` of each partition.
pub(super) struct Tiers<'a>(HashMap<&'a str, u32>);

impl<'a> Tiers<'a> {
    pub(super) fn of(listing: &'a Listing) -> Self {
        let tiers = listing.partitions.iter().filter_map(|partition| {
            Some((partition.text("PartitionName").ok()?, partition.number("PriorityTier").ok()?))
        });
        Self(tiers.collect())
    }

    /// A job in several partitions is first tried in the highest.
    pub(super) fn class_of(&self, job: &JobRecord) -> Class {
        let tier = job.partition.split(',').filter_map(|name| self.0.get(name).copied()).max();
        (!job.resv_name.is_empty(), tier.unwrap_or(0))
    }
}

pub(super) fn seniority(job: &JobRecord) -> Seniority {
    match job.array_task_id.or_else(|| Some(*TaskList::of(job)?.bounds().start())) {
        Some(task) => (job.submit_time, job.array_job_id, task),
        None => (job.submit_time, job.job_id, 0),
    }
}

pub(super) fn standings(listing: &Listing) -> Standings {
    let tiers = Tiers::of(listing);
    let mut jobs = Vec::from_iter(listing.jobs.values().filter(|job| job.is_pending()));
    jobs.sort_by_cached_key(|job| {
        (Reverse((tiers.class_of(job), job.standing.priority)), seniority(job))
    });
    let standings = jobs.into_iter().enumerate().map(|(turn, job)| {
        let standing = Standing {
            priority: job.standing.priority,
            turn,
            reason: job.standing.reason.as_str().into(),
            expected_start: job.standing.expected_start,
        };
        (id_of(&job.key(None)).to_owned(), standing)
    });
    standings.collect()
}

//! Promises that spare a cycle from handing over the whole queue.

use serde::Serialize;

use crate::{Job, JobId, Offer, Time, board};

/// What a plugin may promise in [`plugin!`](crate::plugin). `slotwise plugin check` puts it to the test.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Shortcut {
    /// `order` and `place` need not be called while no job could start, nor `order` for a single job.
    /// The others imply this one.
    SkipWhenFull,
    /// A score depends on that job alone, and does not change while it waits.
    LastingScores,
    /// Jobs with the same user, project and queue have the same score, however many of them wait.
    ScoresByOwner,
    /// `plan` may be given only the first few jobs, or none. [`all_jobs`] has the rest.
    PullsJobs,
}

/// The jobs that `plan` was given, and then those that the board has behind them.
pub fn all_jobs(given: &[Job]) -> impl Iterator<Item = Job> {
    given.iter().copied().chain(pulled(given, |last| board::next_job(last, false)))
}

/// As [`all_jobs`], but it may pass over jobs that cannot be booked.
pub fn bookable_jobs(given: &[Job]) -> impl Iterator<Item = Job> {
    given.iter().copied().chain(pulled(given, board::next_bookable_job))
}

/// Each of [`all_jobs`] that is ready and has an offer from `now` on, with that offer.
pub fn ready_offers(given: &[Job], now: Time) -> impl Iterator<Item = (Job, Offer)> {
    let (mut last, mut given) = (given.last().map(|job| job.id), given.iter().copied());
    std::iter::from_fn(move || {
        let offer = |job: Job| Some((job, job.ready.then(|| board::earliest(job.id, now, None))??));
        if let Some(found) = given.find_map(offer) {
            return Some(found);
        }
        loop {
            let next = board::next_job(last, true).inspect(|job| last = Some(job.id))?;
            // What bars one job often bars the many behind it.
            let found = match offer(next) {
                None => offer(board::next_bookable_job(last).inspect(|job| last = Some(job.id))?),
                found => found,
            };
            if found.is_some() {
                return found;
            }
        }
    })
}

fn pulled(given: &[Job], next: fn(Option<JobId>) -> Option<Job>) -> impl Iterator<Item = Job> {
    let mut last = given.last().map(|job| job.id);
    std::iter::from_fn(move || next(last).inspect(|job| last = Some(job.id)))
}

//! The figures by which schedules are judged.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use serde::Serialize;
use slotwise_core::{Seconds, Time, types};
use slotwise_formats::workload::Record;

use crate::Run;

/// Jobs shorter than this many seconds count as this long, lest they dominate the mean slowdown.
const SLOWDOWN_THRESHOLD: f64 = 10.0;

/// How well a workload was served. Times are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Metrics {
    /// How many jobs ran.
    pub jobs: usize,
    /// From submission to start, summed over all jobs.
    pub total_wait: i128,
    /// The mean of the waits.
    pub mean_wait: f64,
    /// The shortest wait that at least 95% of the jobs did not exceed.
    pub p95_wait: Time,
    /// The longest wait.
    pub max_wait: Time,
    /// The mean of `max(1, (wait + runtime) / max(runtime, 10))`.
    pub mean_bounded_slowdown: f64,
    /// The share of the machine that was in use, from the first submission to the last end.
    pub utilisation: f64,
    /// Jain's index of the users' mean bounded slowdowns: 1 if all are equal, and down to
    /// `1 / users` if one user bears it all. There is none for a single user.
    pub fairness: Option<f64>,
}

/// A job, and how it ran.
#[derive(Clone, Copy)]
pub(crate) struct Served<'a> {
    pub(crate) record: &'a Record,
    pub(crate) wait: Time,
    pub(crate) runtime: Seconds,
    pub(crate) processors: u32,
}

impl<'a> Served<'a> {
    pub(crate) fn new(record: &'a Record, run: &Run) -> Self {
        let (wait, processors) = (run.start - record.submitted, run.processors.len());
        Self { record, wait, runtime: run.runtime, processors }
    }

    fn slowdown(self) -> f64 {
        let runtime = f64::from(self.record.runtime);
        ((self.wait as f64 + runtime) / runtime.max(SLOWDOWN_THRESHOLD)).max(1.0)
    }

    fn work(self) -> f64 {
        // These only hold units for the jobs that do the work.
        let holders = [types::CONTAINER, types::PLACEHOLDER];
        let is_holder = holders.iter().any(|&key| self.record.attributes.types.contains_key(key));
        if is_holder { 0.0 } else { f64::from(self.processors) * f64::from(self.runtime) }
    }
}

impl Metrics {
    /// Measures the runs of at least one record.
    pub fn of(records: &[Record], runs: &[Run], processors: u32) -> Self {
        Self::among(records.iter().zip(runs).map(|(job, run)| Served::new(job, run)), processors)
    }

    /// Measures the jobs that were submitted at these times, if any were.
    pub fn within(
        times: &Range<Time>,
        records: &[Record],
        runs: &[Run],
        processors: u32,
    ) -> Option<Self> {
        let jobs = records.iter().zip(runs).filter(|(job, _)| times.contains(&job.submitted));
        let metrics = Self::among(jobs.map(|(job, run)| Served::new(job, run)), processors);
        (metrics.jobs > 0).then_some(metrics)
    }

    pub(crate) fn among<'a>(jobs: impl Iterator<Item = Served<'a>>, processors: u32) -> Self {
        let (mut waits, mut users) = (Vec::new(), UserSlowdowns::default());
        let (mut first, mut last, mut slowdown, mut work) = (Time::MAX, Time::MIN, 0.0, 0.0);
        for job in jobs {
            let own_slowdown = job.slowdown();
            waits.push(job.wait);
            users.add(&job.record.attributes.user, own_slowdown);
            first = first.min(job.record.submitted);
            last = last.max(job.record.submitted + job.wait + Time::from(job.runtime));
            slowdown += own_slowdown;
            work += job.work();
        }
        let (count, total_wait) = (waits.len(), waits.iter().copied().map(i128::from).sum());
        Self {
            jobs: count,
            total_wait,
            mean_wait: total_wait as f64 / count as f64,
            max_wait: waits.iter().copied().max().unwrap_or(0),
            p95_wait: percentile(waits, 95),
            mean_bounded_slowdown: slowdown / count as f64,
            utilisation: work / (f64::from(processors) * last.saturating_sub(first) as f64),
            fairness: users.fairness(),
        }
    }
}

/// The time before which about this share of the jobs were submitted.
pub fn submission_at(records: &[Record], share: f64) -> Time {
    let mut times = Vec::from_iter(records.iter().map(|record| record.submitted));
    let rank = (times.len() as f64 * share) as usize;
    if rank < times.len() { *times.select_nth_unstable(rank).1 } else { Time::MAX }
}

/// By nearest rank, so that it is a wait that some job really had.
fn percentile(mut waits: Vec<Time>, percent: usize) -> Time {
    let rank = (waits.len() * percent).div_ceil(100);
    rank.checked_sub(1).map_or(0, |index| *waits.select_nth_unstable(index).1)
}

/// For each user, the sum of the slowdowns and the number of jobs.
#[derive(Default)]
struct UserSlowdowns<'a>(HashMap<&'a str, (f64, f64)>);

impl<'a> UserSlowdowns<'a> {
    fn add(&mut self, user: &'a str, slowdown: f64) {
        let (sum, jobs) = self.0.entry(user).or_default();
        *sum += slowdown;
        *jobs += 1.0;
    }

    fn fairness(self) -> Option<f64> {
        // Sorted, since the last digit of a sum depends on the order.
        let users = BTreeMap::from_iter(self.0);
        let means = || users.values().map(|(sum, jobs)| sum / jobs);
        let squares: f64 = means().map(|mean| mean * mean).sum();
        (users.len() > 1).then(|| means().sum::<f64>().powi(2) / (users.len() as f64 * squares))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_nearest_rank() {
        let p95 = |count| percentile((1..=count).rev().collect(), 95);
        assert_eq!([1, 19, 20, 100].map(p95), [1, 19, 19, 95]);
    }

    #[test]
    fn fairness_weighs_users_and_not_jobs() {
        let fairness = |jobs: &[(&'static str, f64)]| {
            let mut users = UserSlowdowns::default();
            jobs.iter().for_each(|&(user, slowdown)| users.add(user, slowdown));
            users.fairness()
        };
        assert_eq!(fairness(&[("a", 1.0), ("a", 3.0), ("b", 2.0)]), Some(1.0));
        assert_eq!(fairness(&[("a", 1.0), ("a", 1.0), ("b", 3.0)]), Some(0.8));
        assert_eq!(fairness(&[("a", 1.0), ("a", 9.0)]), None);
    }
}

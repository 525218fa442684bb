//! The figures by which schedules are judged.

use std::collections::BTreeMap;

use serde::Serialize;
use slotwise_core::{Time, types};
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

impl Metrics {
    /// Measures the runs of at least one record.
    pub fn of(records: &[Record], runs: &[Run], processors: u32) -> Self {
        let jobs = || records.iter().zip(runs);
        let waits = || jobs().map(|(record, run)| run.start - record.submitted);
        let total_wait = waits().map(i128::from).sum();
        let slowdowns = || {
            records.iter().zip(waits()).map(|(record, wait)| {
                let runtime = f64::from(record.runtime);
                ((wait as f64 + runtime) / runtime.max(SLOWDOWN_THRESHOLD)).max(1.0)
            })
        };
        let users = records.iter().map(|record| record.attributes.user.as_str());
        let first = records.iter().map(|record| record.submitted).min().unwrap_or(0);
        let last = runs.iter().map(Run::end).max().unwrap_or(0);
        // These only hold units for the jobs that do the work.
        let is_holder = |record: &Record| {
            [types::CONTAINER, types::PLACEHOLDER]
                .iter()
                .any(|&key| record.attributes.types.contains_key(key))
        };
        let work: f64 = jobs()
            .filter(|(record, _)| !is_holder(record))
            .map(|(_, run)| f64::from(run.processors.len()) * f64::from(run.runtime))
            .sum();
        Self {
            jobs: records.len(),
            total_wait,
            mean_wait: total_wait as f64 / records.len() as f64,
            p95_wait: percentile(waits().collect(), 95),
            max_wait: waits().max().unwrap_or(0),
            mean_bounded_slowdown: slowdowns().sum::<f64>() / records.len() as f64,
            utilisation: work / (f64::from(processors) * (last - first) as f64),
            fairness: fairness(users.zip(slowdowns())),
        }
    }
}

/// By nearest rank, so that it is a wait that some job really had.
fn percentile(mut waits: Vec<Time>, percent: usize) -> Time {
    let rank = (waits.len() * percent).div_ceil(100);
    rank.checked_sub(1).map_or(0, |index| *waits.select_nth_unstable(index).1)
}

fn fairness<'a>(slowdowns: impl Iterator<Item = (&'a str, f64)>) -> Option<f64> {
    let mut users = BTreeMap::<&str, (f64, f64)>::new();
    for (user, slowdown) in slowdowns {
        let (sum, jobs) = users.entry(user).or_default();
        *sum += slowdown;
        *jobs += 1.0;
    }
    let means = || users.values().map(|(sum, jobs)| sum / jobs);
    let squares: f64 = means().map(|mean| mean * mean).sum();
    (users.len() > 1).then(|| means().sum::<f64>().powi(2) / (users.len() as f64 * squares))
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
        assert_eq!(fairness([("a", 1.0), ("a", 3.0), ("b", 2.0)].into_iter()), Some(1.0));
        assert_eq!(fairness([("a", 1.0), ("a", 1.0), ("b", 3.0)].into_iter()), Some(0.8));
        assert_eq!(fairness([("a", 1.0), ("a", 9.0)].into_iter()), None);
    }
}

//! The figures by which schedules are judged.

use serde::Serialize;
use slotwise_core::Time;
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
    /// The longest wait.
    pub max_wait: Time,
    /// The mean of `max(1, (wait + runtime) / max(runtime, 10))`.
    pub mean_bounded_slowdown: f64,
    /// The share of the machine that was in use, from the first submission to the last end.
    pub utilisation: f64,
}

impl Metrics {
    /// Measures the runs of at least one record.
    pub fn of(records: &[Record], runs: &[Run], processors: u32) -> Self {
        let jobs = || records.iter().zip(runs);
        let waits = || jobs().map(|(record, run)| run.start - record.submitted);
        let total_wait = waits().map(i128::from).sum();
        let slowdowns = records.iter().zip(waits()).map(|(record, wait)| {
            let runtime = f64::from(record.runtime);
            ((wait as f64 + runtime) / runtime.max(SLOWDOWN_THRESHOLD)).max(1.0)
        });
        let first = records.iter().map(|record| record.submitted).min().unwrap_or(0);
        let last =
            jobs().map(|(record, run)| run.start + Time::from(record.runtime)).max().unwrap_or(0);
        let work: f64 = records
            .iter()
            .map(|record| f64::from(record.processors) * f64::from(record.runtime))
            .sum();
        Self {
            jobs: records.len(),
            total_wait,
            mean_wait: total_wait as f64 / records.len() as f64,
            max_wait: waits().max().unwrap_or(0),
            mean_bounded_slowdown: slowdowns.sum::<f64>() / records.len() as f64,
            utilisation: work / (f64::from(processors) * (last - first) as f64),
        }
    }
}

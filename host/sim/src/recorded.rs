//! What really happened to a log's jobs, and how far a replay is from that.

use std::ops::Range;

use serde::Serialize;
use slotwise_core::Time;
use slotwise_formats::workload::Record;

use crate::metrics::Served;
use crate::{Metrics, Run};

/// The figures of the jobs whose waits are in the log.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Recorded {
    /// From those waits.
    #[serde(flatten)]
    pub metrics: Metrics,
    /// The mean wait of the same jobs in the baseline's replay, unless that stalled.
    pub replayed_mean_wait: Option<f64>,
}

impl Recorded {
    /// `None` if the log has no waits. `baseline` is empty if its replay stalled.
    pub fn of(records: &[Record], baseline: &[Run], processors: u32) -> Option<Self> {
        let metrics = Self::within(&(Time::MIN..Time::MAX), records, baseline, processors)?;
        let replayed = records.iter().zip(baseline).filter(|(record, _)| record.wait.is_some());
        let total: f64 = replayed.map(|(record, run)| Served::new(record, run).wait as f64).sum();
        let replayed_mean_wait = (!baseline.is_empty()).then(|| total / metrics.jobs as f64);
        Some(Self { metrics, replayed_mean_wait })
    }

    /// Those of the jobs that were submitted at these times. `runs` is any replay of them.
    pub fn within(
        times: &Range<Time>,
        records: &[Record],
        runs: &[Run],
        processors: u32,
    ) -> Option<Metrics> {
        let within =
            records.iter().enumerate().filter(|(_, record)| times.contains(&record.submitted));
        let recorded = within.filter_map(|(index, record)| {
            // The size of a request depends on the cluster.
            let as_replayed = || Some(runs.get(index)?.processors.len());
            let processors = record.size.processors().or_else(as_replayed).unwrap_or(0);
            Some(Served { record, wait: record.wait?.into(), runtime: record.runtime, processors })
        });
        Some(Metrics::among(recorded, processors)).filter(|metrics| metrics.jobs > 0)
    }
}

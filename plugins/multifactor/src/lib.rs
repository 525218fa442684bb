//! OAR's multifactor priority: the highest sum of weight × factor goes first.

#[path = "../../fairshare/src/karma.rs"]
mod karma;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use karma::Karma;
use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Order, Result, cluster, plugin};

/// Age is full after a week.
const AGE_PER_SECOND: f64 = 1.65e-6;

/// Karma can be -1 or less, where 1 / (1 + karma) would turn infinite and then negative.
const KARMA_DIVISOR_MIN: f64 = 0.01;

#[derive(Default, Deserialize, Serialize)]
struct Multifactor {
    age_weight: f64,
    queue_weight: f64,
    size_weight: f64,
    work_weight: f64,
    karma_weight: f64,
    qos_weight: f64,
    nice_weight: f64,
    /// By name; 0 for a queue that is unlisted.
    queue_factors: BTreeMap<String, f64>,
    size_favours_big: bool,
    work_favours_big: bool,
    #[serde(flatten)]
    karma: Karma,
}

impl Order for Multifactor {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        let (now, all_units) = (cluster::now(), f64::from(cluster::total_units()));
        let mut queues = BTreeMap::new();
        let from_the_job_itself = |job: &Job| {
            let age = ((now - job.submitted) as f64 * AGE_PER_SECOND).clamp(0.0, 1.0);
            let queue = *queues.entry(job.queue).or_insert_with(|| {
                self.queue_factors.get(&cluster::text(job.queue)).copied().unwrap_or(0.0)
            });
            let size = f64::from(job.units) / all_units;
            let work = 1.0 / (f64::from(job.units) * f64::from(job.walltime)).max(1.0);
            self.age_weight * age
                + self.queue_weight * queue
                + self.size_weight * if self.size_favours_big { size } else { 1.0 - size }
                + self.work_weight * if self.work_favours_big { 1.0 - work } else { work }
        };
        let mut scores: Vec<f64> = jobs.iter().map(from_the_job_itself).collect();

        if self.karma_weight != 0.0 {
            for (score, karma) in scores.iter_mut().zip(self.karma.of(jobs)?) {
                *score += self.karma_weight / (1.0 + karma).max(KARMA_DIVISOR_MIN);
            }
        }
        let labels =
            [("label.qos", self.qos_weight, 0.0), ("label.nice", self.nice_weight, f64::MIN)];
        for (key, weight, lowest) in labels.into_iter().filter(|&(_, weight, _)| weight != 0.0) {
            let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
            for (score, value) in scores.iter_mut().zip(cluster::job_numbers(&ids, key)) {
                *score += weight * value.unwrap_or(0.0).clamp(lowest, 1.0);
            }
        }
        Ok(scores)
    }
}

plugin!(Multifactor: order; SkipWhenFull);

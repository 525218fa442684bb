//! Deadlines first, then light users and small GPU jobs. ../README.md explains the settings.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, Order, Result, cluster, notes, plugin};

#[derive(Deserialize, Serialize)]
struct Deadlines {
    gpu_hour_cost: f64,
    share_cost: f64,
    deadline_label: String,
    margin: f64,
    urgency: f64,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self {
            gpu_hour_cost: 0.5,
            share_cost: 24.0,
            deadline_label: "deadline".into(),
            margin: 7200.0,
            urgency: 100.0,
        }
    }
}

impl Order for Deadlines {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        let (now, total) = (cluster::now(), f64::from(cluster::total_units()));
        let mut held = HashMap::new();
        for job in cluster::running() {
            *held.entry(job.user).or_insert(0.0) += f64::from(job.units);
        }

        // One call fetches a value for every job.
        let ids: Vec<_> = jobs.iter().map(|job| job.id).collect();
        let gpus = cluster::job_numbers(&ids, "count.gpu");
        let deadlines = cluster::job_numbers(&ids, &format!("label.{}", self.deadline_label));

        let mut scores = Vec::with_capacity(jobs.len());
        for ((job, gpus), deadline) in jobs.iter().zip(gpus).zip(deadlines) {
            let walltime = f64::from(job.walltime);
            let mut score = (now - job.submitted) as f64 / 3600.0;
            score -= self.gpu_hour_cost * gpus.unwrap_or(0.0) * walltime / 3600.0;
            score -= self.share_cost * held.get(&job.user).unwrap_or(&0.0) / total;
            let spare = deadline.map(|deadline| deadline - now as f64 - walltime);
            if spare.is_some_and(|spare| (0.0..=self.margin).contains(&spare)) {
                score += self.urgency;
                notes::explain(job.id, "moved up, because its deadline is near");
            }
            scores.push(score);
        }
        Ok(scores)
    }
}

plugin!(Deadlines: order);

#[cfg(test)]
mod tests {
    use slotwise_sdk::testing;

    use super::*;

    #[test]
    fn only_a_near_deadline_that_can_be_met_is_urgent() {
        testing::with_world(|world| {
            world.total_units = 8;
            for (job, deadline) in [(1, 3599.0), (2, 3600.0), (3, 10_801.0)] {
                world.job_numbers.insert((job, "label.deadline"), deadline);
            }
        });
        let scores = Deadlines::default().score(&[1, 2, 3].map(testing::job)).unwrap();
        assert_eq!(scores, [0.0, 100.0, 0.0]);
    }
}

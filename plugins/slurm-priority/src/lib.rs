//! The priority that Slurm's `priority/multifactor` gives a job, as its manual describes it.

#[path = "../../fair-tree/src/ranking.rs"]
mod ranking;
#[path = "../../fair-tree/src/tree.rs"]
#[expect(dead_code, reason = "only `fair-tree` explains the ranks")]
mod tree;

use std::collections::BTreeMap;

use ranking::FairTree;
use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, JobId, Order, Result, cluster, plugin};

#[derive(Deserialize, Serialize)]
struct SlurmPriority {
    age_weight: f64,
    /// The wait at which the factor of age reaches 1.
    max_age_days: f64,
    fairshare_weight: f64,
    #[serde(flatten)]
    fair_tree: FairTree,
    size_weight: f64,
    favours_small: bool,
    size_relative_to_time: bool,
    queue_weight: f64,
    /// By name; 0 for a queue that is unlisted.
    queue_factors: BTreeMap<String, f64>,
    qos_weight: f64,
    /// By name, for the jobs of the type `qos:NAME`.
    qos_factors: BTreeMap<String, f64>,
    /// By leaf level, the points for each unit.
    level_weights: BTreeMap<String, f64>,
}

impl Default for SlurmPriority {
    fn default() -> Self {
        let (fair_tree, queue_factors, qos_factors, level_weights) = Default::default();
        Self {
            age_weight: 0.0,
            max_age_days: 7.0,
            fairshare_weight: 0.0,
            fair_tree,
            size_weight: 0.0,
            favours_small: false,
            size_relative_to_time: false,
            queue_weight: 0.0,
            queue_factors,
            qos_weight: 0.0,
            qos_factors,
            level_weights,
        }
    }
}

impl SlurmPriority {
    fn size_factors(&self, jobs: &[Job], ids: &[JobId]) -> Vec<f64> {
        let shares = |key, level| {
            let all = f64::from(cluster::capacity(level).max(1));
            cluster::job_numbers(ids, key).into_iter().map(move |it| it.unwrap_or(0.0) / all)
        };
        let shares = shares("nodes", "node").zip(shares("count.core", "core"));
        let factor = |(job, (nodes, cores)): (&Job, (f64, f64))| {
            let size = match self.size_relative_to_time {
                true => nodes.max(cores) / f64::from(job.walltime.div_ceil(60).max(1)),
                false => (nodes + cores) / 2.0,
            };
            if self.favours_small { 1.0 - size } else { size }
        };
        jobs.iter().zip(shares).map(factor).collect()
    }
}

fn add(scores: &mut [f64], weight: f64, factors: impl IntoIterator<Item = f64>) {
    for (score, factor) in scores.iter_mut().zip(factors) {
        *score += weight * factor;
    }
}

impl Order for SlurmPriority {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        let (now, ids) = (cluster::now(), Vec::from_iter(jobs.iter().map(|job| job.id)));
        let (mut scores, max_age) =
            (vec![0.0; jobs.len()], (self.max_age_days * 86_400.0).max(1.0));
        let age = |job: &Job| ((now - job.submitted) as f64 / max_age).clamp(0.0, 1.0);
        add(&mut scores, self.age_weight, jobs.iter().map(age));
        if self.fairshare_weight != 0.0 {
            let (tree, members) = self.fair_tree.rank(jobs)?;
            add(&mut scores, self.fairshare_weight, members.iter().map(|&it| tree.factor(it)));
        }
        if self.size_weight != 0.0 {
            add(&mut scores, self.size_weight, self.size_factors(jobs, &ids));
        }
        let mut queues = BTreeMap::new();
        let of_queue = |job: &Job| {
            let look_up = || self.queue_factors.get(&cluster::text(job.queue)).copied();
            queues.entry(job.queue).or_insert_with(look_up).unwrap_or(0.0)
        };
        add(&mut scores, self.queue_weight, jobs.iter().map(of_queue));
        for (qos, factor) in self.qos_factors.iter().filter(|_| self.qos_weight != 0.0) {
            let has_it = cluster::job_texts(&ids, &format!("type.qos:{qos}"));
            add(&mut scores, self.qos_weight * factor, has_it.iter().map(|it| it.is_some().into()));
        }
        for (level, &weight) in &self.level_weights {
            let counts = cluster::job_numbers(&ids, &format!("count.{level}"));
            add(&mut scores, weight, counts.iter().map(|count| count.unwrap_or(0.0)));
        }
        // Slurm's priorities are whole numbers, and ties go by submission.
        Ok(scores.into_iter().map(f64::floor).collect())
    }
}

plugin!(SlurmPriority: order; SkipWhenFull);

//! Dominant resource fairness down a tree of queues.
//!
//! It takes one job at a time from the queue that is furthest below its guarantee, counts that job
//! as held, and looks again. The jobs are scored in the order that they were taken.

mod leaf;
mod tree;

use serde::{Deserialize, Serialize};
use slotwise_sdk::{Job, JobId, Order, Result, cluster, notes, plugin};
use tree::Tree;

#[derive(Deserialize, Serialize)]
struct Drf {
    /// Whether priority is compared before share and age. Otherwise it only breaks ties.
    priority_first: bool,
}

impl Default for Drf {
    fn default() -> Self {
        Self { priority_first: true }
    }
}

/// So much of each leaf level.
type Amounts = Vec<f64>;

/// A job with what this policy needs to know of it.
struct Ask {
    job: Job,
    application: u64,
    amounts: Amounts,
}

fn asks(jobs: &[Job], levels: &[String]) -> Vec<Ask> {
    let ids: Vec<JobId> = jobs.iter().map(|job| job.id).collect();
    let count = |level| cluster::job_numbers(&ids, &format!("count.{level}"));
    let counts: Vec<_> = levels.iter().map(count).collect();
    let applications = cluster::job_numbers(&ids, "application");
    let ask = |(index, &job): (usize, &Job)| Ask {
        job,
        application: applications[index].map_or(job.id, |id| id as u64),
        amounts: counts.iter().map(|column| column[index].unwrap_or(0.0)).collect(),
    };
    jobs.iter().enumerate().map(ask).collect()
}

fn add(sum: &mut Amounts, amounts: &[f64], sign: f64) {
    sum.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += sign * amount);
}

impl Order for Drf {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        let levels = cluster::leaf_levels();
        let (waiting, running) = (asks(jobs, &levels), asks(&cluster::running(), &levels));
        let mut tree = Tree::new(&levels, &waiting, &running, self.priority_first);
        for (job, queue, share) in tree.shares() {
            notes::explain(
                job,
                &format!("the dominant share of its queue `{queue}` is {share:.2}"),
            );
        }
        let mut scores = vec![0.0; jobs.len()];
        for score in (1..=jobs.len()).rev() {
            scores[tree.take().ok_or("a job got lost")?] = score as f64;
        }
        Ok(scores)
    }
}

plugin!(Drf: order; SkipWhenFull);

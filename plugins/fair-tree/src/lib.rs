//! Fair Tree, as Slurm's manual describes it: users are ranked by a walk down the account tree, which
//! visits first whatever has used least of its shares.

#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use slotwise_sdk::{Job, Order, Result, Time, cluster, notes, plugin};
use tree::Tree;

const HALF_LIFE_DAYS_MAX: f64 = 36_500.0;

/// Remarks cost time in every cycle and count against a limit, so only a user's oldest jobs in each
/// account get one.
const REMARKS_PER_MEMBER: usize = 10;
const MEMBERS_WITH_REMARKS: usize = 1000;

#[derive(Deserialize, Serialize)]
struct FairTree {
    /// With 0, usage does not decay.
    #[serde(deserialize_with = "half_life_days")]
    half_life_days: f64,
}

impl Default for FairTree {
    fn default() -> Self {
        Self { half_life_days: 7.0 }
    }
}

fn half_life_days<'de, D: Deserializer<'de>>(setting: D) -> std::result::Result<f64, D::Error> {
    let days = f64::deserialize(setting).ok();
    days.filter(|days| (0.0..=HALF_LIFE_DAYS_MAX).contains(days)).ok_or_else(|| {
        Error::custom(format_args!(
            "`half_life_days` must be a number from 0, for no decay, to {HALF_LIFE_DAYS_MAX}"
        ))
    })
}

impl Order for FairTree {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        let half_life = (self.half_life_days * 86_400.0).ceil() as u32;
        let usage = cluster::usage_sums(&cluster::UsageQuery {
            measure: "accrued".into(),
            by: vec!["user".into(), "project".into()],
            level: None,
            since: Time::MIN,
            half_life: (half_life > 0).then_some(half_life),
            queues: None,
        });
        let mut tree = Tree::new(&cluster::accounts());
        let members = Vec::from_iter(jobs.iter().map(|job| tree.member(job.user, job.project)));
        for sum in usage.ok_or("this host cannot sum usage that way")? {
            if let (Some(user), Some(project)) = (sum.user, sum.project) {
                tree.charge(user, project, sum.unit_seconds);
            }
        }
        tree.rank();

        let mut remarks = BTreeMap::new();
        for (job, &member) in jobs.iter().zip(&members) {
            if remarks.len() < MEMBERS_WITH_REMARKS {
                remarks.entry(member).or_insert_with(|| (tree.explain(member), 0));
            }
            if let Some((remark, made @ ..REMARKS_PER_MEMBER)) = remarks.get_mut(&member) {
                notes::explain(job.id, remark);
                *made += 1;
            }
        }
        Ok(members.into_iter().map(|member| tree.factor(member)).collect())
    }
}

plugin!(FairTree: order; ScoresByOwner);

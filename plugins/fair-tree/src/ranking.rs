//! Ranking the owners of jobs by the ledger's usage.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use slotwise_sdk::{Job, Result, Time, cluster};

use crate::tree::{NodeId, Tree};

const HALF_LIFE_DAYS_MAX: f64 = 36_500.0;

#[derive(Deserialize, Serialize)]
pub(crate) struct FairTree {
    /// With 0, usage does not decay.
    #[serde(deserialize_with = "half_life_days")]
    pub(crate) half_life_days: f64,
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

impl FairTree {
    /// The ranked tree, and each job's owner in it.
    pub(crate) fn rank(&self, jobs: &[Job]) -> Result<(Tree, Vec<NodeId>)> {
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
        Ok((tree, members))
    }
}

//! Fair Tree, as Slurm's manual describes it: users are ranked by a walk down the account tree, which
//! visits first whatever has used least of its shares.

mod ranking;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;

use ranking::FairTree;
use slotwise_sdk::{Job, Order, Result, notes, plugin};

/// Remarks cost time in every cycle and count against a limit, so only a user's oldest jobs in each
/// account get one.
const REMARKS_PER_MEMBER: usize = 10;
const MEMBERS_WITH_REMARKS: usize = 1000;

impl Order for FairTree {
    fn score(&mut self, jobs: &[Job]) -> Result<Vec<f64>> {
        let (tree, members) = self.rank(jobs)?;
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

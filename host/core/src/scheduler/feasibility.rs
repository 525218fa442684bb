//! Finding out, before a job is taken in, that it could never run.

use std::sync::Arc;

use crate::matching::Demand;
use crate::quota::Load;
use crate::{
    Alternative, GangReason, Job, Misfit, QueueTree, Reason, Scheduler, State, Time, UnitSet,
};

impl Scheduler {
    /// Why a job that comes at `now` could not start even on the idle cluster with every node up.
    pub fn obstacle(&mut self, job: &Job, tree: &QueueTree, now: Time) -> Option<Reason> {
        if let Err(misfit) = self.footprint(&job.alternatives) {
            return Some(Reason::NeverFits(misfit));
        }
        let mut first = None;
        for alternative in 0..job.alternatives.len() as u32 {
            let obstacle = self.state_mut().obstacle(job, alternative, tree, now)?;
            first.get_or_insert(obstacle);
        }
        first
    }

    /// Why a gang could never be complete. `groups` has one placeholder of each group, with how many
    /// there are; none has an [obstacle](Self::obstacle) of its own.
    pub fn gang_obstacle(
        &mut self,
        groups: &[(Job, u64)],
        tree: &QueueTree,
        now: Time,
    ) -> Option<Reason> {
        let (first, _) = groups.first()?;
        let state = self.state_mut();
        let mut demands = Vec::new();
        for (placeholder, count) in groups {
            demands.push((state.demand(placeholder.alternatives.first()?).ok()?, *count));
        }
        let sizes = Vec::from_iter(demands.iter().map(|(it, count)| (&it.idle_match, *count)));
        let by_queue = tree.gang_obstacle(&first.attributes.queue, &state.cluster, &sizes);
        // After its timeout, a soft gang's tasks run one by one.
        if by_queue.is_some() || !first.gang_timeout()?.is_hard {
            return by_queue;
        }
        let mut load = Load::default();
        for ((placeholder, _), (demand, count)) in groups.iter().zip(&demands) {
            let length = Time::from(placeholder.alternatives[0].walltime) + Time::from(state.guard);
            load.add(state.fewest_by_level(demand), length, u128::from(*count));
        }
        let cause = match state.quotas.lasting_breach(&first.attributes, &load, now) {
            Some(breach) => format!("exceeds {breach}"),
            None if state.could_hold_together(&demands) => return None,
            None => "needs more at once than the whole cluster has".into(),
        };
        Some(Reason::Gang(GangReason::Rejected(cause.into())))
    }
}

fn fewest_units(demand: &Demand) -> u32 {
    demand.fewest_units.iter().sum::<u32>().max(1)
}

impl State {
    /// A request that fits the idle cluster, compiled.
    pub(crate) fn demand(
        &mut self,
        Alternative { request, .. }: &Alternative,
    ) -> Result<Arc<Demand>, Misfit> {
        match self.demands.compile(request, &self.cluster) {
            Ok(demand) if demand.fits_idle => Ok(demand),
            Ok(_) => Err(Misfit::Arrangement(request.to_string())),
            Err(misfit) => Err(Misfit::clone(&misfit)),
        }
    }

    fn fewest_by_level<'a>(&'a self, demand: &'a Demand) -> impl Iterator<Item = (&'a str, u64)> {
        self.cluster.level_names().zip(demand.fewest_amounts.iter().copied())
    }

    fn obstacle(
        &mut self,
        job: &Job,
        alternative: u32,
        tree: &QueueTree,
        now: Time,
    ) -> Option<Reason> {
        let demand = match self.demand(&job.alternatives[alternative as usize]) {
            Ok(demand) => demand,
            Err(misfit) => return Some(Reason::NeverFits(misfit)),
        };
        let (queue, walltime) = (&job.attributes.queue, job.walltime(alternative));
        if let Some(reason) = tree.refusal(queue, &self.cluster, &demand.idle_match, walltime) {
            return Some(reason);
        }
        let length = Time::from(walltime) + Time::from(self.guard);
        let load = Load::of_job(self.fewest_by_level(&demand), length);
        let from = job.attributes.start_at.map_or(now, |date| date.max(now));
        self.quotas.lasting_breach(&job.attributes, &load, from).map(Reason::Quota)
    }

    /// False only if the cluster cannot hold so many of each demand at once.
    fn could_hold_together(&self, demands: &[(Arc<Demand>, u64)]) -> bool {
        let all = UnitSet::from(self.cluster.units());
        let capacities = self.cluster.amounts(&all);
        let has_enough = |(level, &capacity): (&&str, &u64)| {
            let Some(level) = self.cluster.find_level(level) else { return true };
            let need = |(demand, count): &(Arc<Demand>, u64)| {
                demand.fewest_amounts[level.index()].saturating_mul(*count)
            };
            demands.iter().map(need).fold(0, u64::saturating_add) <= capacity
        };
        let fits_alone = |(demand, count): &(Arc<Demand>, u64)| {
            // Where a match can be of several sizes, the lowest units may not be the fewest.
            if demand.idle_match.len() > fewest_units(demand) {
                return true;
            }
            let mut left = all.clone();
            (0..*count).all(|_| {
                let units = demand.served_from(&self.cluster, &left);
                units.map(|units| left = left.difference(&units)).is_some()
            })
        };
        capacities.iter().all(has_enough) && demands.iter().all(fits_alone)
    }
}

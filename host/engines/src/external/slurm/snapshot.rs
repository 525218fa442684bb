//! Slurm's listings as a snapshot.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use slotwise_core::Time;
use slotwise_formats::engine::Slurm;

use super::listing::{JobRecord, Listing, NodeRecord};
use super::progress::TrackedRun;
use super::requests::{Unsupported, external_jobs};
use crate::Attempt;
use crate::external::snapshot::{add, beyond};
use crate::external::{Amounts, ExternalJob, Load, NodeReport};

/// Slurm stops a job some time after its limit. One that is this near it has no end to plan on.
const END_MARGIN: Time = 60;

/// What waits in the gates.
#[derive(Default)]
pub(super) struct Gates<'a> {
    pub(super) external_jobs: Vec<Arc<ExternalJob>>,
    /// The record of each external job, by its key.
    pub(super) jobs: HashMap<String, &'a JobRecord>,
    /// The jobs that cannot be external jobs, and why.
    pub(super) unsupported: Vec<(&'a JobRecord, Unsupported)>,
}

impl<'a> Gates<'a> {
    pub(super) fn of(listing: &'a Listing, settings: &Slurm, now: Time) -> Self {
        let cpus_per_core = members(listing, settings).map(NodeRecord::cpus_per_core).min();
        let mut begun = HashMap::<u32, usize>::new();
        for job in
            listing.jobs.values().filter(|it| it.array_task_id.is_some() && it.outcome().is_none())
        {
            *begun.entry(job.array_job_id).or_default() += 1;
        }
        let mut gates = Self::default();
        for job in listing.jobs.values().filter(|job| job.is_pending()) {
            let Some(queue) = settings.gates.get(&job.partition) else { continue };
            let room = match job.array_max_tasks as usize {
                0 => usize::MAX,
                most => most.saturating_sub(begun.get(&job.array_job_id).copied().unwrap_or(0)),
            };
            match external_jobs(job, (queue, cpus_per_core.unwrap_or(1)), room, now) {
                Ok(external_jobs) => {
                    gates.jobs.extend(external_jobs.iter().map(|it| (it.key.clone(), job)));
                    gates.external_jobs.extend(external_jobs.into_iter().map(Arc::new));
                }
                Err(why) => gates.unsupported.push((job, why)),
            }
        }
        gates.external_jobs.sort_by_key(|external_job| external_job.submitted);
        gates
    }
}

fn members<'a>(listing: &'a Listing, settings: &Slurm) -> impl Iterator<Item = &'a NodeRecord> {
    listing.nodes.iter().filter(|node| node.partitions.contains(&settings.partition))
}

/// `holders` has the run of each of Slurm's jobs that has one. Slurm may give such a job more of a
/// node than was booked, and that is a load like any other job.
pub(super) fn nodes(
    listing: &Listing,
    settings: &Slurm,
    (runs, holders): (&BTreeMap<Attempt, TrackedRun>, &HashMap<u32, Attempt>),
    now: Time,
) -> Vec<NodeReport> {
    let (mut loads, mut known) =
        (HashMap::<&str, Vec<Load>>::new(), HashMap::<&str, Amounts>::new());
    for (node, amounts) in runs.values().flat_map(|tracked| &tracked.run.nodes) {
        add(known.entry(node).or_default(), amounts);
    }
    for job in listing.jobs.values() {
        let tracked = holders.get(&job.job_id).and_then(|attempt| runs.get(attempt));
        let until = Some(job.end_time).filter(|&end| end > now + END_MARGIN);
        for (node, held) in job.holdings() {
            let booked = tracked.and_then(|tracked| tracked.booked_on(node));
            let amounts = booked.map_or_else(|| held.clone(), |booked| beyond(&held, booked));
            add(known.entry(node).or_default(), &amounts);
            loads.entry(node).or_default().push(Load { amounts, until });
        }
    }
    let report = |record: &NodeRecord| {
        let mut loads = loads.remove(record.name.as_str()).unwrap_or_default();
        // What no listed job accounts for is in use all the same.
        let amounts =
            beyond(&record.allocated(), &known.remove(record.name.as_str()).unwrap_or_default());
        loads.push(Load { amounts, until: None });
        loads.retain(|load| !load.amounts.is_empty());
        NodeReport { node: record.to_node(), down: record.down(), loads }
    };
    members(listing, settings).map(report).collect()
}

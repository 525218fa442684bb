//! Slurm's listings as a snapshot.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use slotwise_core::Time;
use slotwise_formats::engine::Slurm;

use super::destination::behind_gates;
use super::error::Error;
use super::listing::{JobRecord, Listing, NodeRecord};
use super::obstacle::Obstacle;
use super::progress::TrackedRun;
use super::requests::{external_jobs, is_eligible, need, open_to};
use super::rules::Rules;
use super::throttles::Throttles;
use crate::Attempt;
use crate::external::snapshot::{add, beyond};
use crate::external::{Amounts, ExternalJob, Load, NodeReport};

/// Slurm stops a job some time after its limit. One that is this near it has no end to plan on.
const END_MARGIN: Time = 60;

/// What waits in the gates.
pub(super) struct Gates<'a> {
    pub(super) rules: Rules<'a>,
    pub(super) external_jobs: Vec<Arc<ExternalJob>>,
    /// The record of each external job, by its key.
    pub(super) jobs: HashMap<String, &'a JobRecord>,
    /// The jobs that cannot be external jobs, and why.
    pub(super) unsupported: Vec<(&'a JobRecord, Obstacle)>,
    /// The jobs whose reservations have begun, each with the partitions in which Slurm is to place it.
    pub(super) reserved: Vec<(&'a JobRecord, String)>,
}

impl<'a> Gates<'a> {
    pub(super) fn of(listing: &'a Listing, settings: &Slurm, now: Time) -> Result<Self, Error> {
        let (mut gated, mut placed) = (Vec::new(), Vec::new());
        for job in listing.jobs.values().filter(|job| job.outcome().is_none()) {
            match behind_gates(job, settings).filter(|_| job.is_pending()) {
                Some(behind) => gated.push((job, behind)),
                None => placed.push(job),
            }
        }
        let eligible = gated.iter().map(|&(job, _)| job).filter(|job| is_eligible(job, now));
        let throttles = Throttles::of(eligible, placed.into_iter());
        let (mut rules, mut reserved) = (Rules::of(listing, now)?, Vec::new());
        rules.await_closed(&settings.partitions());
        let (mut waiting, mut jobs, mut unsupported) = (Vec::new(), HashMap::new(), Vec::new());
        for (job, (queue, partitions)) in gated {
            // In a gate, Slurm never finds the job of a reservation eligible.
            if rules.has_open_reservation(job) {
                match open_to(job, &partitions, &rules) {
                    Ok(partitions) => reserved.push((job, partitions.join(","))),
                    Err(why) => unsupported.push((job, why)),
                }
            } else if is_eligible(job, now) || !job.resv_name.is_empty() {
                let need = need(job, &partitions, &rules);
                match need.and_then(|need| external_jobs(job, &need, queue, throttles.room(job))) {
                    Ok(external_jobs) => {
                        jobs.extend(external_jobs.iter().map(|it| (it.key.clone(), job)));
                        waiting.extend(external_jobs.into_iter().map(Arc::new));
                    }
                    Err(why) => unsupported.push((job, why)),
                }
            }
        }
        waiting.sort_by_key(|external_job| external_job.submitted);
        Ok(Self { rules, external_jobs: waiting, jobs, unsupported, reserved })
    }
}

/// Why a node takes no jobs, if all of its `partitions` are closed.
fn closure(node: &NodeRecord, partitions: &[&str], rules: &Rules<'_>) -> Option<String> {
    let closed = |name: &&str| {
        let state = rules.partition(name).ok()?.0.closure()?;
        Some(format!("its partition `{name}` is {state} in Slurm"))
    };
    let own = partitions.iter().filter(|name| node.is_in(name));
    own.map(closed).collect::<Option<Vec<_>>>()?.pop()
}

/// `holders` has the run of each of Slurm's jobs that has one. Slurm may give such a job more of a
/// node than was booked, and that is a load like any other job.
pub(super) fn nodes(
    listing: &Listing,
    (settings, rules): (&Slurm, &Rules<'_>),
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
            loads.entry(node).or_default().push(Load { amounts, from: None, until });
        }
    }
    let partitions = Vec::from_iter(settings.partitions());
    let report = |record: &NodeRecord| {
        let mut loads = loads.remove(record.name.as_str()).unwrap_or_default();
        // What no listed job accounts for is in use all the same.
        let amounts =
            beyond(&record.allocated(), &known.remove(record.name.as_str()).unwrap_or_default());
        loads.push(Load { amounts, from: None, until: None });
        loads.retain(|load| !load.amounts.is_empty());
        loads.extend(rules.reserved(record));
        let down = record.down().or_else(|| closure(record, &partitions, rules));
        NodeReport { node: record.to_node(), down, loads }
    };
    let is_member = |node: &&NodeRecord| partitions.iter().any(|name| node.is_in(name));
    listing.nodes.iter().filter(is_member).map(report).collect()
}

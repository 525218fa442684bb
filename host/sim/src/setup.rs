//! A workload on a machine: what every replay of it shares.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::{
    Alternative, Dependency, Event, FOREVER, Job, JobAttributes, JobId, Load, Outage, QueueTree,
    Quotas, Scheduler, State, Time, UnitSet, Window,
};
use slotwise_formats::accounts::Accounts;
use slotwise_formats::policy::{QueueTable, give_types};
use slotwise_formats::quota::Rulebook;
use slotwise_formats::usage::Accounting;
use slotwise_formats::workload::{Record, Size, Workload};

use crate::requests::Requests;
use crate::{Machine, ties};

/// What holds on a machine whatever the policies. Its dates are Unix times.
#[derive(Debug, Default)]
pub struct Site {
    /// The quotas.
    pub rulebook: Rulebook,
    /// What is out of use, and when.
    pub outages: Vec<Outage>,
    /// For the types that they give.
    pub queues: BTreeMap<String, QueueTable>,
    /// What those queues can never hold.
    pub tree: QueueTree,
    /// How usage is billed.
    pub accounting: Accounting,
    /// For policies to read. No job is skipped for its project.
    pub accounts: Accounts,
}

/// The jobs of a workload that fit a machine.
#[derive(Debug)]
pub struct ReplaySetup {
    workload: Workload,
    machine: Machine,
    /// The idle machine, with its quotas and outages.
    pub(crate) idle: Arc<State>,
    /// One for each record.
    pub(crate) alternatives: Vec<Arc<[Alternative]>>,
    /// One for each record, unless the log has no ties.
    pub(crate) after: Vec<Arc<[Dependency]>>,
}

impl ReplaySetup {
    /// Skips the jobs that could not start even on the idle machine.
    pub fn new(mut workload: Workload, machine: Machine, site: Site) -> Self {
        let mut idle = idle(&workload, &machine, site.rulebook, site.outages);
        for event in site.accounting.events(&site.accounts) {
            idle.apply(event).expect("accounting is never refused");
        }
        let mut requests = Requests::new(&machine, &workload);
        let mut known = HashMap::default();
        let mut alternatives = Vec::with_capacity(workload.records.len());
        ties::sort(&mut workload);
        for mut record in std::mem::take(&mut workload.records) {
            give_types(&site.queues, &mut record.attributes);
            if let Some(most) = site.tree.max_walltime(&record.attributes.queue)
                && record.is_unlimited
            {
                (record.walltime, record.is_unlimited) = (most.max(record.runtime), false);
            }
            let request = match &record.size {
                Size::Requested(request) => request,
                &Size::Counted(counts) if counts.processors <= machine.processors() => {
                    requests.of(&record, counts, &mut idle)
                }
                Size::Counted(_) => {
                    workload.skip(record.line, "the job is wider than the machine");
                    continue;
                }
            };
            let walltime = record.walltime;
            let fitting =
                known.entry((Arc::clone(request.text()), walltime)).or_insert_with(|| {
                    let only: Arc<[_]> =
                        Arc::from([Alternative { request: request.clone(), walltime }]);
                    let cluster = &machine.cluster;
                    let is_up = cluster.down().is_empty() || cluster.serves_while_up(request);
                    idle.footprint(&only).ok().filter(|_| is_up).map(|units| (only, units))
                });
            match fitting {
                Some((only, _)) if is_malformed(idle.state(), &record.attributes, only) => {
                    workload.skip(record.line, "the job's types or date are not valid");
                }
                Some((_, units)) if exceeds_its_quota(idle.state(), &record, units) => {
                    workload.skip(record.line, "the job alone exceeds its quota");
                }
                Some((_, units))
                    if site
                        .tree
                        .refusal(&record.attributes.queue, &machine.cluster, units, walltime)
                        .is_some() =>
                {
                    workload.skip(record.line, "the job could never start in its queue");
                }
                Some((only, _)) => {
                    alternatives.push(Arc::clone(only));
                    workload.records.push(record);
                }
                None => workload.skip(record.line, "the job does not fit the cluster's shape"),
            }
        }
        workload.notes.extend(requests.notes());
        let after = ties::tie(&mut workload);
        Self { workload, machine, idle: Arc::clone(idle.state()), alternatives, after }
    }

    /// The jobs that fit, and the rows that were skipped.
    pub fn workload(&self) -> &Workload {
        &self.workload
    }

    /// What they run on.
    pub fn machine(&self) -> &Machine {
        &self.machine
    }
}

/// The machine with no jobs, under the site's rules moved to the log's time.
fn idle(
    workload: &Workload,
    machine: &Machine,
    rulebook: Rulebook,
    outages: Vec<Outage>,
) -> Scheduler {
    let mut idle =
        Scheduler::new(State::new(Arc::clone(&machine.cluster), workload.origin, machine.guard));
    let zone = Event::SetZone(rulebook.zone_here().counting_from(workload.epoch));
    let quotas = rulebook.counting_from(workload.epoch).quotas(&machine.cluster, &outages);
    // What is down with no dates stays down throughout a replay.
    let quotas = Event::SetQuotas(Arc::new(Quotas { with_all_up: None, ..quotas }));
    let shifted = outages.into_iter().map(|Outage { units, window }| {
        let [start, end] = [window.start, window.end]
            .map(|time| if time.abs() < FOREVER { time - workload.epoch } else { time });
        Outage { units, window: Window { start, end } }
    });
    for event in [zone, quotas, Event::SetOutages(shifted.collect())] {
        idle.apply(event).expect("the outages are of this machine");
    }
    idle
}

fn is_malformed(idle: &State, attributes: &Arc<JobAttributes>, only: &[Alternative]) -> bool {
    if attributes.types.is_empty() && attributes.start_at.is_none() {
        return false;
    }
    idle.check(&[Job::waiting(JobId(1), 0, Arc::clone(attributes), only[0].clone())]).is_err()
}

fn exceeds_its_quota(idle: &State, record: &Record, units: &UnitSet) -> bool {
    if idle.quotas().is_empty() {
        return false;
    }
    let length = Time::from(record.walltime) + Time::from(idle.guard());
    let load = Load::of_job(idle.cluster().amounts(units), length);
    idle.quotas().lasting_breach(&record.attributes, &load, record.submitted).is_some()
}

//! A workload on a machine: what every replay of it shares.

use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::{
    Alternative, Breach, Dependency, Event, FOREVER, Job, JobAttributes, JobId, Load, Measure,
    Outage, QueueTree, Quotas, Reason, Scheduler, Seconds, State, Time, UnitSet, Window,
};
use slotwise_formats::accounts::Accounts;
use slotwise_formats::policy::{Queues, give_types};
use slotwise_formats::quota::Rulebook;
use slotwise_formats::types::Types;
use slotwise_formats::usage::Accounting;
use slotwise_formats::workload::{Record, Size, Workload};

use crate::requests::Requests;
use crate::{Machine, ties};

const SKIPPED_RUNS: &str = "some skipped jobs really ran; the recorded figures leave them out, and the replay lacks their load";

/// What holds on a machine whatever the policies. Its dates are Unix times.
#[derive(Debug, Default)]
pub struct Site {
    /// The quotas.
    pub rulebook: Rulebook,
    /// What is out of use, and when.
    pub outages: Vec<Outage>,
    /// For the types that they give.
    pub queues: Queues,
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
    /// Those whose types the records have.
    queues: Queues,
    /// The types that each record had in the log, unless no queue gives any.
    logged_types: Vec<Types>,
}

impl ReplaySetup {
    /// Skips the jobs that could not start even on the idle machine.
    pub fn new(mut workload: Workload, machine: Machine, site: Site) -> Self {
        let mut idle = idle(&workload, &machine, site.rulebook, site.outages);
        for event in site.accounting.events(&site.accounts) {
            idle.apply(event).expect("accounting is never refused");
        }
        let requests = Requests::new(&machine, &workload);
        let mut entrance = Entrance {
            machine: &machine,
            tree: &site.tree,
            idle,
            requests,
            known: HashMap::default(),
        };
        ties::sort(&mut workload);
        let mut records = std::mem::take(&mut workload.records);
        let mut alternatives = Vec::with_capacity(records.len());
        let (mut has_lost_a_wait, mut logged_types) = (false, Vec::new());
        let gives_types = given_types(&site.queues).next().is_some();
        records.retain_mut(|record| {
            let logged = gives_types.then(|| record.attributes.types.clone());
            give_types(&site.queues, &mut record.attributes);
            let only = entrance.admit(record).inspect_err(|why| workload.skip(record.line, why));
            has_lost_a_wait |= only.is_err() && record.wait.is_some();
            logged_types.extend(logged.filter(|_| only.is_ok()));
            only.map(|only| alternatives.push(only)).is_ok()
        });
        let Entrance { idle, requests, .. } = entrance;
        workload.records = records;
        workload.notes.extend(requests.notes());
        workload.notes.extend(has_lost_a_wait.then(|| SKIPPED_RUNS.into()));
        workload.note_missing_limits();
        let after = ties::tie(&mut workload);
        let (idle, queues) = (Arc::clone(idle.state()), site.queues);
        Self { workload, machine, idle, alternatives, after, queues, logged_types }
    }

    /// Whether these queues give the types that the site's do.
    pub(crate) fn has_types_of(&self, queues: &Queues) -> bool {
        given_types(&self.queues).eq(given_types(queues))
    }

    /// A record's attributes, with the types of these queues in place of those of the site's.
    pub(crate) fn attributes_under(&self, queues: &Queues, index: usize) -> Arc<JobAttributes> {
        let mut attributes = Arc::clone(&self.workload.records[index].attributes);
        if let Some(logged) = self.logged_types.get(index).filter(|it| **it != attributes.types) {
            Arc::make_mut(&mut attributes).types = logged.clone();
        }
        give_types(queues, &mut attributes);
        attributes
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

fn given_types(queues: &Queues) -> impl Iterator<Item = (&String, &Types)> {
    queues.iter().map(|(name, queue)| (name, &queue.types)).filter(|(_, types)| !types.is_empty())
}

/// A job's only alternative, and the units that it would have on the idle machine.
type Fit = (Arc<[Alternative]>, UnitSet);

/// Turns away the jobs that could never start.
struct Entrance<'a> {
    machine: &'a Machine,
    tree: &'a QueueTree,
    idle: Scheduler,
    requests: Requests<'a>,
    /// By request and walltime.
    known: HashMap<(Arc<str>, Seconds), Option<Fit>>,
}

impl Entrance<'_> {
    /// What the job asks for, or why it is skipped.
    fn admit(&mut self, record: &mut Record) -> Result<Arc<[Alternative]>, &'static str> {
        let Self { machine, tree, idle, requests, known } = self;
        let cluster = &machine.cluster;
        if let Some(most) = tree.max_walltime(&record.attributes.queue)
            && record.is_unlimited
        {
            record.limit_to(most);
        }
        let request = match &record.size {
            Size::Requested(request) => request,
            &Size::Counted(counts) if counts.processors <= machine.processors() => {
                requests.of(record, counts, idle)
            }
            Size::Counted(_) => return Err("the job is wider than the machine"),
        };
        let walltime = record.walltime;
        let fit = known.entry((Arc::clone(request.text()), walltime)).or_insert_with(|| {
            let only: Arc<[_]> = Arc::from([Alternative { request: request.clone(), walltime }]);
            let is_up = cluster.down().is_empty() || cluster.serves_while_up(request);
            idle.footprint(&only).ok().filter(|_| is_up).map(|units| (only, units))
        });
        let (only, units) = fit.as_ref().ok_or("the job does not fit the cluster's shape")?;
        if is_malformed(idle.state(), &record.attributes, only) {
            Err("the job's types or date are not valid")
        } else if exceeds_its_quota(idle.state(), record, units) {
            Err("the job alone exceeds its quota")
        } else if let Some(reason) =
            tree.refusal(&record.attributes.queue, cluster, units, walltime)
        {
            Err(match reason {
                Reason::Quota(Breach { measure: Measure::Walltime, .. }) => {
                    "the job asks for more than its queue's max_walltime"
                }
                Reason::Quota(Breach { measure: Measure::Nodes, .. }) => {
                    "the job asks for more than its queue's max_nodes"
                }
                _ => "the job could never start in its queue",
            })
        } else {
            Ok(Arc::clone(only))
        }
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

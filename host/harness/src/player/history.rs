//! What a scenario's jobs really do, and the record of what became of them.

use std::collections::BTreeMap;

use slotwise_controller::{Auditor, Change, Controller, Error, Host, Owner, Simulation, Workload};
use slotwise_core::{Booking, Charge, Cycle, Fault, Job, JobId, Reason, Seconds, State, Time};
use slotwise_formats::admission::Identity;
use slotwise_formats::directory::Directory;
use slotwise_formats::policy::PolicyConfig;
use slotwise_formats::scenario::UserEntry;
use slotwise_formats::tasks::Layout;
use slotwise_sandbox::{LoadError, PolicyLoader};

use super::work::Pools;

/// One run of a job.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Run {
    pub(crate) job: JobId,
    pub(crate) booking: Booking,
    pub(crate) end: Option<Time>,
}

/// What has happened so far.
#[derive(Default)]
pub(crate) struct History {
    /// The last cycle.
    pub(crate) plan: Cycle,
    pub(crate) runs: Vec<Run>,
    /// Where among them each job's last run is.
    last_runs: BTreeMap<JobId, usize>,
    pub(crate) charges: Vec<Charge>,
    /// Why jobs were turned away.
    pub(crate) refused: BTreeMap<JobId, Error>,
    /// Has counted each submission.
    pub(crate) auditor: Auditor,
    /// Why the scheduler cancelled jobs.
    pub(crate) cancelled: BTreeMap<JobId, Reason>,
    pub(crate) remarks: BTreeMap<JobId, Vec<String>>,
    pub(crate) faults: Vec<(Time, Fault)>,
    /// How many of those came before the current step.
    earlier_faults: usize,
}

impl History {
    pub(crate) fn last_run(&self, job: JobId) -> Option<&Run> {
        self.last_runs.get(&job).map(|&index| &self.runs[index])
    }

    pub(crate) fn faults_of_step(&self) -> impl Iterator<Item = &Fault> {
        self.faults[self.earlier_faults..].iter().map(|(_, fault)| fault)
    }

    pub(super) fn begin_step(&mut self) {
        self.earlier_faults = self.faults.len();
    }

    pub(super) fn start_run(&mut self, job: JobId, booking: Booking) {
        self.last_runs.insert(job, self.runs.len());
        self.runs.push(Run { job, booking, end: None });
    }

    fn open_run(&mut self, job: JobId) -> Option<&mut Run> {
        self.last_runs.get(&job).map(|&index| &mut self.runs[index]).filter(|run| run.end.is_none())
    }

    fn add_cycle(&mut self, cycle: Cycle) {
        self.faults.extend(cycle.faults.iter().map(|fault| (cycle.now, fault.clone())));
        for (job, _) in &cycle.notes.remarks {
            self.remarks.remove(job);
        }
        for (job, remark) in &cycle.notes.remarks {
            self.remarks.entry(*job).or_default().push(remark.clone());
        }
        self.plan = cycle;
    }

    fn add_change(&mut self, change: Change, now: Time) {
        if let Change::Ended { job, .. } | Change::Queued { job, .. } = change
            && let Some(run) = self.open_run(job)
        {
            run.end = Some(now);
        }
        match change {
            Change::Started { job, booking, .. } => self.start_run(job, booking),
            Change::Ended { job, reason: Some(reason), .. } => {
                drop(self.cancelled.insert(job, reason))
            }
            Change::Queued { job, .. } => drop(self.cancelled.remove(&job)),
            Change::Charged(charge) => self.charges.push(charge),
            Change::Shrunk { job, units } => {
                if let Some(run) = self.open_run(job) {
                    run.booking.units = units;
                }
            }
            _ => {}
        }
    }
}

/// A scenario as the workload of a simulation.
pub(crate) struct Script {
    pub(crate) directory: Directory,
    pub(crate) history: History,
    pub(super) pools: Pools,
    pub(super) users: BTreeMap<String, UserEntry>,
    /// What new instances of the policies are made from, if every cycle is to have them.
    pub(super) renewal: Option<(PolicyLoader, PolicyConfig)>,
    /// Whether nothing more is planned after the first fault.
    pub(super) stops_at_a_fault: bool,
}

impl Script {
    pub(super) fn user(&self, name: &str) -> UserEntry {
        self.users.get(name).cloned().unwrap_or_default()
    }
}

impl Workload for Script {
    type Error = LoadError;

    fn runtime(&self, job: &Job) -> Option<Seconds> {
        self.directory.runtime(job)
    }

    fn next_event(&self, state: &State, now: Time) -> Option<Time> {
        self.pools.next_item(state, &self.directory, now)
    }

    fn advance(&mut self, simulation: &mut Simulation) -> Result<(), LoadError> {
        self.do_work(simulation);
        if let Some((policy_loader, policy_config)) = &mut self.renewal {
            simulation.controller.renew(policy_loader.instantiate(policy_config)?.policies);
        }
        Ok(())
    }

    fn has_seen_enough(&self) -> bool {
        self.stops_at_a_fault && !self.history.faults.is_empty()
    }

    fn on_cycle(&mut self, cycle: Cycle) {
        self.history.add_cycle(cycle);
    }

    fn on_change(&mut self, change: Change, _: &mut Controller, now: Time) {
        self.history.add_change(change, now);
    }
}

/// A scenario forgets no job, and may name one that comes later.
impl Host for Script {
    fn layout(&self, job: u64) -> Result<Layout, Error> {
        Ok(self.directory.layout(job))
    }

    fn identity(&self, _: Owner, user: &str) -> Result<Identity, Error> {
        let UserEntry { groups, admin, .. } = self.user(user);
        Ok(Identity { groups, is_admin: admin })
    }
}

//! Playing a scenario through time, on the real core and real components.

mod submit;
mod tasks;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use slotwise_core::{
    Booking, Charge, Cycle, Effect, Ending, Event, FOREVER, Fault, JobId, JobState, NodeId, Outage,
    Outcome, Reason, Scheduler, Scope, Time, UnitSet, Window,
};
use slotwise_formats::directory::Directory;
use slotwise_formats::policy::{Lineup, PolicyTable};
use slotwise_formats::quota::Rulebook;
use slotwise_formats::scenario::Scenario;
use slotwise_formats::shrink::{ShrinkEntry, find_nodes};
use slotwise_formats::steps::{ExitEntry, Step};
use slotwise_formats::text::{excerpt, suggest};
use slotwise_sandbox::{Office, Seating};
pub(crate) use submit::INVALID_AMENDMENT;

/// A policy that only ever books jobs for later would otherwise keep one step going for good.
const IDLE_CYCLES_MAX: u32 = 1000;

/// How a stage treats its policies.
#[derive(Clone, Copy, Default)]
pub(crate) struct Direction {
    /// Every cycle gets new instances.
    pub(crate) is_always_fresh: bool,
    /// Nothing more is planned after the first fault.
    pub(crate) stops_at_a_fault: bool,
}

pub(crate) struct Stage<'a> {
    seating: &'a mut Seating,
    lineup: Lineup,
    /// What paths in a step's `policy` are relative to.
    folder: PathBuf,
    direction: Direction,
    pub(crate) office: Office,
    pub(crate) scope: Scope,
    pub(crate) directory: Directory,
    crews: BTreeMap<JobId, work::Crew>,
    pub(crate) scheduler: Scheduler,
    pub(crate) now: Time,
    wake_at: Option<Time>,
    outages: Vec<Outage>,
    rulebook: Rulebook,
    down: BTreeSet<NodeId>,
    /// The last cycle.
    pub(crate) plan: Cycle,
    /// Every run so far, with its end if it has one.
    pub(crate) runs: Vec<(JobId, Booking, Option<Time>)>,
    /// Where among them each job's last run is.
    pub(crate) last_runs: BTreeMap<JobId, usize>,
    pub(crate) charges: Vec<Charge>,
    /// Why jobs were turned away.
    pub(crate) refused: BTreeMap<JobId, String>,
    /// Why the scheduler cancelled jobs.
    pub(crate) cancelled: BTreeMap<JobId, Reason>,
    pub(crate) remarks: BTreeMap<JobId, Vec<String>>,
    /// Those since the last step began.
    pub(crate) faults: Vec<Fault>,
    pub(crate) all_faults: Vec<(Time, Fault)>,
}

impl<'a> Stage<'a> {
    /// Runs the scenario's first cycle, which is the one that `slotwise plan` shows.
    pub(crate) fn open(
        scenario: &Scenario,
        file: &Path,
        lineup: Lineup,
        seating: &'a mut Seating,
        direction: Direction,
    ) -> Result<Self, String> {
        let (state, events) = scenario.clone().into_events()?;
        let mut scheduler = Scheduler::new(state);
        events
            .into_iter()
            .try_for_each(|event| scheduler.apply(event))
            .map_err(|refusal| refusal.to_string())?;
        let running =
            scheduler.state().booked().filter(|job| matches!(job.state, JobState::Running(_)));
        let mut stage = Self {
            office: seating.office(&lineup).map_err(|error| error.to_string())?,
            runs: running
                .filter_map(|job| Some((job.id, job.state.booking()?.clone(), None)))
                .collect(),
            outages: scheduler.state().outages().to_vec(),
            rulebook: scenario.rulebook()?,
            folder: file.with_file_name(""),
            now: scenario.now.0,
            wake_at: None,
            last_runs: BTreeMap::new(),
            down: BTreeSet::new(),
            plan: Cycle::default(),
            charges: Vec::new(),
            refused: BTreeMap::new(),
            cancelled: BTreeMap::new(),
            remarks: BTreeMap::new(),
            faults: Vec::new(),
            all_faults: Vec::new(),
            scope: Scope::Forecast,
            directory: Directory::of(scenario)?,
            crews: BTreeMap::new(),
            seating,
            lineup,
            direction,
            scheduler,
        };
        stage.last_runs = stage.runs.iter().map(|run| run.0).zip(0..).collect();
        stage.cycle()?;
        Ok(stage)
    }

    pub(crate) fn play(&mut self, step: &Step) -> Result<(), String> {
        self.faults.clear();
        let at = step.at.map_or(self.now, |at| at.0);
        if at < self.now {
            return Err(format!(
                "`at` is {at}, but the time is already {}; steps go forward, and `at` counts from 0",
                self.now
            ));
        }
        self.run_until(at)?;
        self.now = at;
        step.policy.iter().try_for_each(|policy| self.swap(policy))?;
        for (jobs, code) in [(&step.end, 0), (&step.fail, 1)] {
            let exit = |job| ExitEntry { job, code, peak_mib: None };
            jobs.iter().cloned().map(exit).try_for_each(|entry| self.exit(&entry))?;
        }
        step.exit.iter().try_for_each(|entry| self.exit(entry))?;
        self.end_what_is_due()?;
        step.shrink.iter().try_for_each(|entry| self.shrink(entry))?;
        self.set_nodes(&step.down, &step.up)?;
        step.submit.iter().try_for_each(|entry| {
            self.submit(entry.clone()).map_err(|error| format!("job {}: {error}", entry.id))
        })?;
        step.report.iter().try_for_each(|report| self.apply(report.event(at)))?;
        let actions = [
            (&step.cancel, Event::Cancel as fn(JobId) -> Event),
            (&step.waive, Event::Waive),
            (&step.retry, Event::Retry),
            (&step.hold, Event::Hold),
            (&step.release, Event::Release),
        ];
        for (jobs, event) in actions {
            jobs.iter().try_for_each(|job| self.act(job, event))?;
        }
        self.wake_at = Some(at);
        self.run_until(at + 1)
    }

    /// Runs each cycle that is due before `limit`. A job that nothing ends succeeds after its
    /// runtime or its walltime.
    pub(crate) fn run_until(&mut self, limit: Time) -> Result<(), String> {
        let mut idle_cycles = 0;
        loop {
            let next_item = self.next_item();
            let next_end =
                self.ends().map(|(_, end)| end).chain(next_item).min().map(|end| end.max(self.now));
            let wake = self.wake_at.filter(|_| idle_cycles < IDLE_CYCLES_MAX);
            let Some(now) = next_end.into_iter().chain(wake).min().filter(|&now| now < limit)
            else {
                return Ok(());
            };
            let runs = self.runs.len();
            self.now = now;
            self.end_what_is_due()?;
            self.cycle()?;
            idle_cycles =
                if self.runs.len() > runs || next_item == Some(now) { 0 } else { idle_cycles + 1 };
        }
    }

    fn cycle(&mut self) -> Result<(), String> {
        self.wake_at = None;
        if self.direction.stops_at_a_fault && !self.faults.is_empty() {
            return Ok(());
        }
        if self.direction.is_always_fresh {
            self.office = self.seating.office(&self.lineup).map_err(|error| error.to_string())?;
        }
        self.plan = self.scheduler.cycle(self.now, &mut self.office.policies, self.scope);
        self.scheduler.commit(&self.plan);
        self.faults.extend(self.plan.faults.iter().cloned());
        self.all_faults.extend(self.plan.faults.iter().map(|fault| (self.now, fault.clone())));
        for (job, _) in &self.plan.notes.remarks {
            self.remarks.remove(job);
        }
        self.plan
            .notes
            .remarks
            .iter()
            .for_each(|(job, remark)| self.remarks.entry(*job).or_default().push(remark.clone()));
        self.carry_out_effects()
    }

    fn apply(&mut self, event: Event) -> Result<(), String> {
        self.scheduler.apply(event).map_err(|refusal| refusal.to_string())?;
        self.carry_out_effects()
    }

    fn carry_out_effects(&mut self) -> Result<(), String> {
        for effect in self.scheduler.take_effects() {
            match effect {
                Effect::Start(job, booking) => {
                    self.last_runs.insert(job, self.runs.len());
                    self.runs.push((job, booking, None));
                }
                Effect::Stop(job) => self.end(job, Outcome::Cancelled)?,
                Effect::Ended { job, reason, .. } => {
                    if matches!(reason, Some(Reason::Gang(_))) {
                        self.close_run(job);
                    }
                    self.cancelled.extend(reason.map(|reason| (job, reason)))
                }
                Effect::Queued(job) => drop(self.cancelled.remove(&job)),
                Effect::Marked(..)
                | Effect::Redated(..)
                | Effect::Sized(_)
                | Effect::Reported { .. } => {}
                Effect::WakeAt(time) => self.wake_at = Some(time),
                Effect::Charged(charge) => self.charges.push(charge),
                Effect::Shrunk(job, units) => {
                    let run = self.last_runs.get(&job).map(|&index| &mut self.runs[index]);
                    run.into_iter().for_each(|(_, booking, _)| booking.units = units.clone());
                }
                Effect::Evict { job, grace: 0, .. } => self.end(job, Outcome::Preempted)?,
                Effect::Noted(_) | Effect::Reserved(..) | Effect::Evict { .. } => {}
            }
        }
        Ok(())
    }

    fn end(&mut self, job: JobId, outcome: Outcome) -> Result<(), String> {
        self.end_with(job, outcome, (outcome != Outcome::Succeeded).into())
    }

    fn end_with(&mut self, job: JobId, outcome: Outcome, exit_code: i32) -> Result<(), String> {
        let exit_code = Some(exit_code);
        // As with real processes, a job that was told to go ends preempted however it exits.
        let is_evicted = self.scheduler.state().eviction(job).is_some()
            && matches!(outcome, Outcome::Succeeded | Outcome::Failed);
        let outcome = if is_evicted { Outcome::Preempted } else { outcome };
        self.close_run(job);
        self.apply(Event::End(job, Ending { outcome, exit_code }, self.now))
    }

    fn close_run(&mut self, job: JobId) {
        let run = self
            .last_runs
            .get(&job)
            .map(|&index| &mut self.runs[index])
            .filter(|run| run.2.is_none());
        run.into_iter().for_each(|(.., ended)| *ended = Some(self.now));
    }

    fn shrink(&mut self, entry: &ShrinkEntry) -> Result<(), String> {
        let (state, job) = (self.scheduler.state(), JobId(entry.job));
        let nodes = find_nodes(state.cluster(), &entry.nodes)?;
        let units = state.held_of_nodes(job, &nodes).map_err(|refusal| refusal.to_string())?;
        self.apply(Event::Shrink(job, units, self.now))
    }

    fn running_where(&self, is_wanted: impl Fn(&Booking) -> bool) -> Vec<JobId> {
        self.scheduler
            .state()
            .booked()
            .filter(|job| matches!(&job.state, JobState::Running(booking) if is_wanted(booking)))
            .map(|job| job.id)
            .collect()
    }

    /// When each running job ends, unless a step ends it first.
    fn ends(&self) -> impl Iterator<Item = (JobId, Time)> {
        let state = self.scheduler.state();
        state.booked().filter_map(|job| {
            let JobState::Running(booking) = &job.state else { return None };
            let evicted = state.eviction(job.id).map_or(FOREVER, |eviction| eviction.until);
            let done = self
                .directory
                .runtime(job)
                .map_or(FOREVER, |it| booking.start + Time::from(it.max(1)));
            Some((job.id, booking.end().min(evicted).min(done)))
        })
    }

    fn end_what_is_due(&mut self) -> Result<(), String> {
        let due: Vec<JobId> =
            self.ends().filter(|&(_, end)| end <= self.now).map(|(job, _)| job).collect();
        due.into_iter().try_for_each(|job| self.end(job, Outcome::Succeeded))?;
        self.do_work()
    }

    /// As in the daemon, dependencies are judged again and paused queues resume.
    fn swap(&mut self, policy: &PolicyTable) -> Result<(), String> {
        let mut policy = policy.clone();
        policy.resolve_paths(&self.folder);
        self.lineup.overlay(&policy);
        self.office = self.seating.office(&self.lineup).map_err(|error| error.to_string())?;
        let paused: Vec<Event> = self
            .scheduler
            .state()
            .paused_queues()
            .map(|(queue, _)| Event::ResumeQueue(queue.into()))
            .collect();
        paused.into_iter().chain([Event::Rejudge]).try_for_each(|event| self.apply(event))
    }

    /// The jobs on a node that goes down are lost.
    fn set_nodes(&mut self, down: &[String], up: &[String]) -> Result<(), String> {
        let cluster = self.scheduler.state().cluster().clone();
        for (name, is_down) in
            down.iter().map(|name| (name, true)).chain(up.iter().map(|name| (name, false)))
        {
            let unknown = || {
                format!(
                    "there is no node `{}`; {}",
                    excerpt(name, 60),
                    suggest(name, cluster.nodes().map(|node| cluster.node_name(node)))
                )
            };
            let node = cluster.find_node(name).ok_or_else(unknown)?;
            let _was_so_already =
                if is_down { self.down.insert(node) } else { self.down.remove(&node) };
        }
        let units: UnitSet = self.down.iter().map(|&node| cluster.node_units(node)).collect();
        self.running_where(|booking| booking.units.overlaps(&units))
            .into_iter()
            .try_for_each(|job| self.end(job, Outcome::Lost))?;
        let outage = Outage { units, window: Window { start: -FOREVER, end: FOREVER } };
        let outages: Vec<Outage> = self.outages.iter().cloned().chain([outage]).collect();
        self.apply(self.rulebook.event(&cluster, &outages))?;
        self.apply(Event::SetOutages(outages))
    }
}

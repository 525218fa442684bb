//! A log as the workload of a simulation.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::Serialize;
use slotwise_controller::{Change, Controller, Simulation, Site, Workload};
use slotwise_core::{
    Cycle, Event, FOREVER, Fault, Job, JobId, JobState, Outcome, Policies, Reason, Refusal,
    Seconds, State, Time, UnitSet,
};
use slotwise_formats::audit::Audit;
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::policy::Queues;
use slotwise_formats::text::excerpt;
use slotwise_formats::workload::Record;

use crate::{LogAuditor, ReplaySetup};

/// When and where a job last ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// When it started.
    pub start: Time,
    /// For how long, which is less than in the log if it was evicted.
    pub runtime: Seconds,
    /// Its processors, which the machine numbers from 0.
    pub processors: UnitSet,
}

impl Run {
    /// When it ended.
    pub fn end(&self) -> Time {
        self.start + Time::from(self.runtime)
    }
}

/// One kind of fault, and how often it occurred.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FaultCount {
    /// Its first occurrence.
    #[serde(flatten)]
    pub first: FaultEntry,
    /// The time of that.
    pub first_at: Time,
    /// How many calls failed this way.
    pub count: u64,
}

/// A replay in which jobs were left waiting with nothing more to come.
#[derive(Debug, thiserror::Error)]
#[error("the replay stalled at time {now} with {waiting} jobs waiting; job {job} {reason}")]
pub struct Stalled {
    now: Time,
    waiting: usize,
    job: String,
    reason: String,
    /// The faults up to then.
    pub faults: Vec<FaultCount>,
}

impl Stalled {
    /// Only a log that was edited can have jobs that the core refuses.
    fn by(refusal: &Refusal, records: &[Record], now: Time) -> Self {
        let (jobs, reason) = match refusal {
            Refusal::Loop(ring) => (&ring[..], "waits for itself, by way of others".into()),
            Refusal::Malformed { job, problem } => (std::slice::from_ref(job), problem.clone()),
            _ => unreachable!("the replay's ids and units are its own"),
        };
        let job =
            jobs.first().map(|&job| excerpt(&records[index_of(job)].id, 40)).unwrap_or_default();
        Self { now, waiting: jobs.len(), job, reason, faults: Vec::new() }
    }
}

/// What happened to a workload under one set of policies.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    /// One for each record, in the same order.
    pub runs: Vec<Run>,
    /// The runs that were followed by another, each with the index of its record.
    pub earlier_runs: Vec<(usize, Run)>,
    /// How many runs were cut short to make room.
    pub evictions: u64,
    /// How many reservations were turned down.
    pub reservations_rejected: u64,
    /// The faults, by kind.
    pub faults: Vec<FaultCount>,
    /// What the `admit` policies said, if they were asked.
    pub audit: Option<Audit>,
}

/// A job's id is its place in the file, so that ties keep the file's order.
fn id_of(index: usize) -> JobId {
    JobId(index as u64 + 1)
}

fn index_of(job: JobId) -> usize {
    job.0 as usize - 1
}

impl Replay {
    /// As [`Self::of`], but the jobs get their types from these queues, and not from the site's.
    pub fn under(
        queues: &Queues,
        setup: &ReplaySetup,
        policies: Policies,
        on_start: &mut dyn FnMut(),
    ) -> Result<Self, Stalled> {
        let other_queues = Some(queues).filter(|queues| !setup.has_types_of(queues));
        Log { other_queues, ..Log::new(setup, on_start) }.play(policies)
    }

    /// As [`Self::of`], but the jobs that were submitted from `end` on never come.
    pub fn before(
        end: Time,
        setup: &ReplaySetup,
        policies: Policies,
        on_start: &mut dyn FnMut(),
    ) -> Result<Self, Stalled> {
        let mut log = Log::new(setup, on_start);
        log.pending.retain(|&index| log.records[index].submitted < end);
        log.play(policies)
    }

    /// Replays the jobs of a setup. With an auditor, each is put to the `admit` policies when it
    /// arrives. `on_start` is called for each job that starts.
    pub fn of(
        setup: &ReplaySetup,
        policies: Policies,
        auditor: Option<LogAuditor<'_>>,
        on_start: &mut dyn FnMut(),
    ) -> Result<Self, Stalled> {
        Log { auditor, ..Log::new(setup, on_start) }.play(policies)
    }

    fn cut_short(&mut self, job: JobId, now: Time) {
        let run = &mut self.runs[index_of(job)];
        // Even a job that is evicted in the second of its start has run.
        run.runtime = ((now - run.start) as Seconds).max(1);
        self.evictions += 1;
    }

    /// Adds a fault to those of its kind.
    pub fn count(&mut self, fault: &Fault, now: Time) {
        let kind = (fault.hook.name(), &*fault.policy, fault.failure.cause.name());
        match self
            .faults
            .iter_mut()
            .find(|FaultCount { first, .. }| (&*first.hook, &*first.policy, &*first.cause) == kind)
        {
            Some(known) => known.count += 1,
            None => self.faults.push(FaultCount { first: fault.into(), first_at: now, count: 1 }),
        }
    }

    fn check_finished(
        self,
        controller: &mut Controller,
        records: &[Record],
    ) -> Result<Self, Stalled> {
        let (now, waiting) = (controller.state().now(), controller.state().queued().len());
        let Some(job) = controller.state().queued().next().map(|job| job.id) else {
            return Ok(self);
        };
        let unplanned = controller.forecast(now).unplanned;
        let reason = unplanned
            .iter()
            .find(|unplanned| unplanned.job == job)
            .map(|unplanned| unplanned.reason.to_string());
        let reason = reason.unwrap_or_else(|| "is always booked for later".into());
        Err(Stalled {
            now,
            waiting,
            job: excerpt(&records[index_of(job)].id, 40),
            reason,
            faults: self.faults,
        })
    }
}

/// A log that is being replayed.
struct Log<'a> {
    records: &'a [Record],
    setup: &'a ReplaySetup,
    /// If they give other types than the setup's.
    other_queues: Option<&'a Queues>,
    /// Indexes of the records still to come, the next one last.
    pending: Vec<usize>,
    /// Reservations that were turned down. They wait as ordinary jobs, so that all replays run the
    /// same jobs.
    undated: Vec<Job>,
    replay: Replay,
    auditor: Option<LogAuditor<'a>>,
    /// With a type parameter, the whole replay would be compiled in its caller's crate, which is less optimised.
    on_start: &'a mut dyn FnMut(),
}

impl<'a> Log<'a> {
    fn new(setup: &'a ReplaySetup, on_start: &'a mut dyn FnMut()) -> Self {
        let records = &setup.workload().records;
        let mut pending: Vec<usize> = (0..records.len()).collect();
        pending.sort_by_key(|&index| Reverse((records[index].submitted, index)));
        let replay = Replay { runs: vec![Run::default(); records.len()], ..Replay::default() };
        let (other_queues, undated, auditor) = (None, Vec::new(), None);
        Self { records, setup, other_queues, pending, undated, replay, auditor, on_start }
    }

    fn play(mut self, policies: Policies) -> Result<Replay, Stalled> {
        let start = self.next_arrival().unwrap_or(self.setup.idle.origin());
        let controller = Controller::new(Arc::clone(&self.setup.idle), policies, Site::default());
        let mut simulation = Simulation::new(controller, start, &self);
        simulation.run_until(FOREVER, &mut self)?;
        self.replay.audit = self.auditor.map(LogAuditor::finish);
        self.replay.check_finished(&mut simulation.controller, self.records)
    }

    fn next_arrival(&self) -> Option<Time> {
        self.pending.last().map(|&index| self.records[index].submitted)
    }

    fn take(&mut self, now: Time) -> Vec<Job> {
        let mut jobs = std::mem::take(&mut self.undated);
        while let Some(index) = self.pending.pop_if(|index| self.records[*index].submitted == now) {
            jobs.push(Job {
                id: id_of(index),
                submitted: now,
                attributes: match self.other_queues {
                    Some(queues) => self.setup.attributes_under(queues, index),
                    None => Arc::clone(&self.records[index].attributes),
                },
                alternatives: Arc::clone(&self.setup.alternatives[index]),
                after: self.setup.after.get(index).cloned().unwrap_or_default(),
                state: JobState::Waiting,
                attempts: 0,
                evictions: 0,
                pending_action: None,
            });
        }
        jobs
    }
}

impl Workload for Log<'_> {
    type Error = Stalled;

    fn runtime(&self, job: &Job) -> Option<Seconds> {
        Some(self.records[index_of(job.id)].runtime)
    }

    fn next_event(&self, _: &State, now: Time) -> Option<Time> {
        if self.undated.is_empty() { self.next_arrival() } else { Some(now) }
    }

    fn advance(&mut self, simulation: &mut Simulation) -> Result<(), Stalled> {
        let now = simulation.now();
        let (undated, jobs) = (self.undated.len(), self.take(now));
        if jobs.is_empty() {
            return Ok(());
        }
        if let Some(auditor) = &mut self.auditor {
            let named =
                jobs[undated..].iter().map(|job| (job, &*self.records[index_of(job.id)].id));
            auditor.review(&mut simulation.controller, named);
        }
        let submitted = simulation.controller.describe(Event::Submit(jobs), now);
        submitted.map_err(|refusal| Stalled::by(&refusal, self.records, now))
    }

    fn on_cycle(&mut self, cycle: Cycle) {
        for fault in &cycle.faults {
            self.replay.count(fault, cycle.now);
        }
    }

    fn on_change(&mut self, change: Change, controller: &mut Controller, now: Time) {
        match change {
            Change::Started { job, booking, .. } => {
                let run = &mut self.replay.runs[index_of(job)];
                if run.runtime == 0 {
                    (self.on_start)();
                } else {
                    self.replay.earlier_runs.push((index_of(job), run.clone()));
                }
                // A reservation that starts late has less than it asked for.
                let runtime = self.records[index_of(job)].runtime.min(booking.walltime);
                let processors = self.setup.machine().processors_of(&booking.units);
                *run = Run { start: now, runtime, processors };
            }
            Change::Ended { job, reason: Some(Reason::Unreserved(_)), .. } => {
                let Some(mut undated) = controller.state().job(job).cloned() else { return };
                Arc::make_mut(&mut undated.attributes).start_at = None;
                undated.state = JobState::Waiting;
                controller.forget(job);
                self.undated.push(undated);
                self.replay.reservations_rejected += 1;
            }
            Change::Ended { job, ending, .. } => {
                if ending.outcome == Outcome::Preempted {
                    self.replay.cut_short(job, now);
                }
                // Where jobs have ties, one that is still to come may depend on this one.
                if self.setup.after.is_empty() {
                    controller.forget(job);
                }
            }
            // Nothing in a log fails, so only an eviction has a job wait again.
            Change::Queued { job, .. } => self.replay.cut_short(job, now),
            _ => {}
        }
    }
}

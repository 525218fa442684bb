//! The virtual clock: all endings and arrivals of one instant, then one cycle.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use serde::Serialize;
use slotwise_core::{
    Effect, Ending, Event, Fault, Job, JobId, JobState, Outcome, Policies, Scheduler, Scope, State,
    Time, UnitSet,
};
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::text::excerpt;
use slotwise_formats::workload::Record;

use crate::Stage;

/// A policy that only ever books jobs for later would otherwise keep the clock running for good.
const IDLE_CYCLES_MAX: u32 = 10_000;

/// When and where a job ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// When it started.
    pub start: Time,
    /// Its processors, which the machine numbers from 0.
    pub processors: UnitSet,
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

/// What happened to a workload under one set of policies.
#[derive(Clone, Debug, Default)]
pub struct Replay {
    /// One for each record, in the same order.
    pub runs: Vec<Run>,
    /// The faults, by kind.
    pub faults: Vec<FaultCount>,
}

/// A job's id is its place in the file, so that ties keep the file's order.
fn id_of(index: usize) -> JobId {
    JobId(index as u64 + 1)
}

fn index_of(job: JobId) -> usize {
    job.0 as usize - 1
}

impl Replay {
    /// Replays the jobs of a stage. `on_start` is called for each job that starts.
    pub fn of(
        stage: &Stage,
        policies: &mut Policies,
        mut on_start: impl FnMut(),
    ) -> Result<Self, Stalled> {
        let (records, machine) = (&stage.workload().records, stage.machine());
        let state =
            State::new(Arc::clone(&machine.cluster), stage.workload().origin, machine.guard);
        let (mut scheduler, mut arrivals) = (Scheduler::new(state), Arrivals::new(stage));
        let mut ends = BinaryHeap::<Reverse<(Time, JobId)>>::new();
        let mut replay = Self { runs: vec![Run::default(); records.len()], faults: Vec::new() };
        let (mut wake_at, mut idle_cycles) = (None, 0);
        loop {
            let next_event =
                [arrivals.next_time(), ends.peek().map(|end| end.0.0)].into_iter().flatten().min();
            let wake = wake_at.take().filter(|_| idle_cycles < IDLE_CYCLES_MAX);
            let Some(now) = next_event.into_iter().chain(wake).min() else { break };
            idle_cycles = if next_event == Some(now) { 0 } else { idle_cycles + 1 };

            let mut apply = |event| scheduler.apply(event).expect("the replay's events are valid");
            while let Some(&Reverse((_, job))) = ends.peek().filter(|end| end.0.0 == now) {
                ends.pop();
                apply(Event::End(
                    job,
                    Ending { outcome: Outcome::Succeeded, exit_code: Some(0) },
                    now,
                ));
                apply(Event::Forget(job));
            }
            if arrivals.next_time() == Some(now) {
                apply(Event::Submit(arrivals.take(now)));
            }
            let cycle = scheduler.cycle(now, policies, Scope::Starts);
            scheduler.commit(&cycle);
            cycle.faults.iter().for_each(|fault| replay.count(fault, now));
            for effect in scheduler.take_effects() {
                match effect {
                    Effect::Start(job, booking) => {
                        ends.push(Reverse((now + Time::from(records[index_of(job)].runtime), job)));
                        let processors = machine.processors_of(&booking.units);
                        replay.runs[index_of(job)] = Run { start: now, processors };
                        on_start();
                    }
                    Effect::WakeAt(time) => wake_at = Some(time),
                    Effect::Stop(_)
                    | Effect::Ended { .. }
                    | Effect::Reserved(..)
                    | Effect::Evict { .. }
                    | Effect::Queued(_)
                    | Effect::Noted(_)
                    | Effect::Charged(_)
                    | Effect::Shrunk(..) => {}
                }
            }
        }
        replay.check_finished(scheduler, records, policies)
    }

    fn count(&mut self, fault: &Fault, now: Time) {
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
        mut scheduler: Scheduler,
        records: &[Record],
        policies: &mut Policies,
    ) -> Result<Self, Stalled> {
        let (now, waiting) = (scheduler.state().now(), scheduler.state().queued().len());
        let Some(job) = scheduler.state().queued().next().map(|job| job.id) else {
            return Ok(self);
        };
        let unplanned = scheduler.cycle(now, policies, Scope::Forecast).unplanned;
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

struct Arrivals<'a> {
    records: &'a [Record],
    stage: &'a Stage,
    /// Indexes of the records still to come, the next one last.
    pending: Vec<usize>,
}

impl<'a> Arrivals<'a> {
    fn new(stage: &'a Stage) -> Self {
        let records = &stage.workload().records;
        let mut pending: Vec<usize> = (0..records.len()).collect();
        pending.sort_by_key(|&index| Reverse((records[index].submitted, index)));
        Self { records, stage, pending }
    }

    fn next_time(&self) -> Option<Time> {
        self.pending.last().map(|&index| self.records[index].submitted)
    }

    fn take(&mut self, now: Time) -> Vec<Job> {
        let mut jobs = Vec::new();
        while let Some(index) = self.pending.pop_if(|index| self.records[*index].submitted == now) {
            jobs.push(Job {
                id: id_of(index),
                submitted: now,
                profile: Arc::clone(&self.records[index].profile),
                alternatives: Arc::clone(&self.stage.alternatives[index]),
                after: Arc::default(),
                state: JobState::Waiting,
                attempts: 0,
            });
        }
        jobs
    }
}

//! The virtual clock: all endings and arrivals of one instant, then one cycle.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use slotwise_core::{
    Effect, Ending, Event, Fault, Job, JobId, JobState, Outcome, Policies, Reason, Refusal,
    Scheduler, Scope, Seconds, Time, UnitSet,
};
use slotwise_formats::plan::FaultEntry;
use slotwise_formats::text::excerpt;
use slotwise_formats::workload::Record;

use crate::Stage;

/// A policy that only ever books jobs for later would otherwise keep the clock running for good.
const IDLE_CYCLES_MAX: u32 = 10_000;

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
    /// How many runs were cut short to make room.
    pub evictions: u64,
    /// How many reservations were turned down.
    pub reservations_rejected: u64,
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

fn apply(scheduler: &mut Scheduler, event: Event) {
    scheduler.apply(event).expect("the replay's events are valid");
}

impl Replay {
    /// Replays the jobs of a stage. `on_start` is called for each job that starts.
    pub fn of(
        stage: &Stage,
        policies: &mut Policies,
        mut on_start: impl FnMut(),
    ) -> Result<Self, Stalled> {
        let records = &stage.workload().records;
        let (mut scheduler, mut arrivals) =
            (Scheduler::new(Arc::clone(&stage.idle)), Arrivals::new(stage));
        let mut ends = BTreeSet::<(Time, JobId)>::new();
        let mut replay = Self { runs: vec![Run::default(); records.len()], ..Self::default() };
        let (mut wake_at, mut idle_cycles) = (None, 0);
        loop {
            let next_event =
                [arrivals.next_time(), ends.first().map(|end| end.0)].into_iter().flatten().min();
            let wake = wake_at.take().filter(|_| idle_cycles < IDLE_CYCLES_MAX);
            let Some(now) = next_event.into_iter().chain(wake).min() else { break };
            idle_cycles = if next_event == Some(now) { 0 } else { idle_cycles + 1 };

            while let Some(&(_, job)) = ends.first().filter(|end| end.0 == now) {
                ends.pop_first();
                replay.end(&mut scheduler, job, &records[index_of(job)], now);
                // Where jobs have ties, one that is still to come may depend on this one.
                if stage.after.is_empty() {
                    let _queued_again = scheduler.apply(Event::Forget(job));
                }
            }
            if arrivals.next_time() == Some(now) {
                let submitted = scheduler.apply(Event::Submit(arrivals.take(now)));
                submitted.map_err(|refusal| Stalled::by(&refusal, records, now))?;
            }
            let cycle = scheduler.cycle(now, policies, Scope::Starts);
            scheduler.commit(&cycle);
            cycle.faults.iter().for_each(|fault| replay.count(fault, now));
            for effect in scheduler.take_effects() {
                match effect {
                    Effect::Start(job, booking) => {
                        let run = &mut replay.runs[index_of(job)];
                        if run.runtime == 0 {
                            on_start();
                        }
                        // A reservation that starts late has less than it asked for.
                        let runtime = records[index_of(job)].runtime.min(booking.walltime);
                        let processors = stage.machine().processors_of(&booking.units);
                        *run = Run { start: now, runtime, processors };
                        ends.insert((run.end(), job));
                    }
                    Effect::Evict { job, grace, .. } => {
                        let run = &mut replay.runs[index_of(job)];
                        ends.remove(&(run.end(), job));
                        let until = run.end().min(now + Time::from(grace));
                        // Even a job that is evicted in the second of its start has run.
                        run.runtime = ((until - run.start) as Seconds).max(1);
                        ends.insert((until, job));
                    }
                    Effect::Ended { job, reason: Some(Reason::Unreserved(_)), .. } => {
                        replay.drop_date(&mut scheduler, job);
                        wake_at = Some(now);
                    }
                    Effect::WakeAt(time) => {
                        wake_at = Some(wake_at.map_or(time, |sooner| time.min(sooner)))
                    }
                    Effect::Stop(_)
                    | Effect::Ended { .. }
                    | Effect::Reserved(..)
                    | Effect::Queued(_)
                    | Effect::Marked(..)
                    | Effect::Sized(_)
                    | Effect::Noted(_)
                    | Effect::Charged(_)
                    | Effect::Reported { .. }
                    | Effect::Redated(..)
                    | Effect::Shrunk(..) => {}
                }
            }
        }
        replay.check_finished(scheduler, records, policies)
    }

    /// A job that was told to go, but whose work is done by then, has succeeded.
    fn end(&mut self, scheduler: &mut Scheduler, job: JobId, record: &Record, now: Time) {
        let is_cut_short = scheduler.state().eviction(job).is_some()
            && now < self.runs[index_of(job)].start + Time::from(record.runtime);
        self.evictions += u64::from(is_cut_short);
        let ending = match is_cut_short {
            true => Outcome::Preempted.into(),
            false => Ending { outcome: Outcome::Succeeded, exit_code: Some(0) },
        };
        apply(scheduler, Event::End(job, ending, now));
    }

    /// A reservation that is turned down waits as an ordinary job, so that all replays run the same jobs.
    fn drop_date(&mut self, scheduler: &mut Scheduler, id: JobId) {
        let Some(mut job) = scheduler.state().job(id).cloned() else { return };
        (Arc::make_mut(&mut job.profile).start_at, job.state) = (None, JobState::Waiting);
        apply(scheduler, Event::Forget(id));
        apply(scheduler, Event::Submit(vec![job]));
        self.reservations_rejected += 1;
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
                after: self.stage.after.get(index).cloned().unwrap_or_default(),
                state: JobState::Waiting,
                attempts: 0,
                evictions: 0,
                mark: None,
            });
        }
        jobs
    }
}

//! Playing a live queue forward, as if every job ran for its walltime and no more came.

use std::convert::Infallible;
use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::{
    Cycle, Event, FOREVER, Fault, Job, JobId, JobState, Policies, Scope, State, Time,
};

use super::{Simulation, Workload};
use crate::change::Change;
use crate::controller::{Controller, Site};

/// The most cycles that one play has.
const CYCLES_MAX: u32 = 10_000;
/// How far ahead a queue is played. A job with no real limit has a walltime of this or more.
const SPAN_MAX: Time = 365 * 86_400;
/// The most faults that a lookahead keeps.
const FAULTS_MAX: usize = 100;

/// When the jobs that wait now would start.
#[derive(Debug, Default)]
pub struct Lookahead {
    /// The first start of each job that started, or that was booked when the play stopped.
    pub starts: HashMap<JobId, Time>,
    /// Where the play stopped with more to come. A job with no start might start from then on.
    pub horizon: Option<Time>,
    /// The first few policy calls that failed, one of each kind.
    pub faults: Vec<Fault>,
}

impl Lookahead {
    /// Whether a queued job is one that time alone may start. An elastic job's process may be spare.
    pub fn expects_a_start(job: &Job) -> bool {
        job.state == JobState::Waiting && job.attributes.elastic.is_none()
    }

    /// Plays a copy of each state from `now` under its policies, until no job waits, nothing more
    /// is due, or a bound is reached. The plays keep in step and stop at the same instant, so they
    /// can be compared. The policies must be new instances, since they see the future.
    pub fn play<const N: usize>(
        plays: [(&Arc<State>, Policies); N],
        now: Time,
        is_out_of_time: impl Fn() -> bool,
    ) -> [Self; N] {
        let mut plays = plays.map(|(state, policies)| Play::begin(state, now, policies));
        let (mut reached, end) = (now, now + SPAN_MAX);
        let mut horizon = None;
        while let Some(next) = plays.iter().filter_map(Play::next_instant).min() {
            let cycles = plays.iter().map(|play| play.record.cycles).max().unwrap_or(0);
            if cycles > 0 && (cycles >= CYCLES_MAX || next > end || is_out_of_time()) {
                horizon = Some(next.min(end));
                break;
            }
            for play in plays.iter_mut().filter(|play| play.next_instant() == Some(next)) {
                play.step();
            }
            reached = next;
        }
        plays.map(|play| play.finish(reached, horizon))
    }
}

struct Play {
    simulation: Simulation,
    record: Record,
}

impl Play {
    fn begin(state: &Arc<State>, now: Time, policies: Policies) -> Self {
        let mut controller = Controller::new(Arc::clone(state), policies, Site::default());
        // The verdicts in the state may be another policy's.
        controller.apply(Event::Rejudge);
        let mut record = Record::default();
        let mut simulation = Simulation::new(controller, now, &record);
        let Ok(()) = simulation.move_to(now, &mut record);
        Self { simulation, record }
    }

    fn next_instant(&self) -> Option<Time> {
        if self.record.cycles > 0 && self.simulation.controller.state().queued().len() == 0 {
            return None;
        }
        self.simulation.next_instant(&self.record)
    }

    /// Plays up to the end of the next cycle.
    fn step(&mut self) {
        self.record.cycles_allowed += 1;
        let Ok(()) = self.simulation.run_until(FOREVER, &mut self.record);
    }

    fn finish(mut self, reached: Time, horizon: Option<Time>) -> Lookahead {
        let mut queued = self.simulation.controller.state().queued();
        let has_more = self.next_instant().is_some() && queued.any(Lookahead::expects_a_start);
        drop(queued);
        if has_more {
            // What is booked by then is the best that can be said of the rest.
            self.record.result.horizon = horizon;
            let mut cycle = self.simulation.controller.cycle(reached, Scope::Forecast);
            for placement in std::mem::take(&mut cycle.placements) {
                self.record.result.starts.entry(placement.job).or_insert(placement.booking.start);
            }
            self.record.on_cycle(cycle);
        }
        self.record.result
    }
}

#[derive(Default)]
struct Record {
    result: Lookahead,
    cycles: u32,
    cycles_allowed: u32,
}

impl Workload for Record {
    type Error = Infallible;

    fn has_seen_enough(&self) -> bool {
        self.cycles >= self.cycles_allowed
    }

    fn on_cycle(&mut self, cycle: Cycle) {
        self.cycles += 1;
        for fault in cycle.faults {
            let kind = |fault: &Fault| (fault.hook, Arc::clone(&fault.policy), fault.failure.cause);
            let faults = &mut self.result.faults;
            if faults.len() < FAULTS_MAX && faults.iter().all(|known| kind(known) != kind(&fault)) {
                faults.push(fault);
            }
        }
    }

    fn on_change(&mut self, change: Change, _: &mut Controller, _: Time) {
        if let Change::Started { job, booking, .. } | Change::Reserved { job, booking } = change {
            self.result.starts.entry(job).or_insert(booking.start);
        }
    }
}

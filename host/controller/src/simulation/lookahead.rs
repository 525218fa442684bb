//! Playing a live queue forward, as if every job ran for its walltime and no more came.

use std::convert::Infallible;
use std::sync::Arc;

use foldhash::HashMap;
use slotwise_core::{Cycle, Event, FOREVER, Fault, JobId, Policies, Scope, State, Time};

use super::{Simulation, Workload};
use crate::change::Change;
use crate::controller::{Controller, Site};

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
    /// The most cycles that are played.
    pub const CYCLES_MAX: u32 = 10_000;

    /// Plays a copy of `state` from `now`, until no job waits, nothing more is due, or
    /// `is_out_of_time` says so. `policies` must be new instances, since they see the future.
    pub fn play(
        state: &Arc<State>,
        now: Time,
        policies: Policies,
        is_out_of_time: impl Fn() -> bool,
    ) -> Self {
        let mut controller = Controller::new(Arc::clone(state), policies, Site::default());
        // The verdicts in the state may be another policy's.
        controller.apply(Event::Rejudge);
        let mut play = Play { result: Self::default(), cycles: 0, is_out_of_time };
        let mut simulation = Simulation::new(controller, now, &play);
        let Ok(()) = simulation.move_to(now, &mut play);
        let Ok(()) = simulation.run_until(FOREVER, &mut play);
        if simulation.controller.state().queued().len() == 0 {
            return play.result;
        }
        if let Some(horizon) = simulation.next_instant(&play) {
            // What is booked by then is the best that can be said of the rest.
            play.result.horizon = Some(horizon);
            let mut cycle = simulation.controller.cycle(simulation.now(), Scope::Forecast);
            for placement in std::mem::take(&mut cycle.placements) {
                play.result.starts.entry(placement.job).or_insert(placement.booking.start);
            }
            play.on_cycle(cycle);
        }
        play.result
    }
}

struct Play<F> {
    result: Lookahead,
    cycles: u32,
    is_out_of_time: F,
}

impl<F: Fn() -> bool> Workload for Play<F> {
    type Error = Infallible;

    fn has_seen_enough(&self, state: &State) -> bool {
        let is_over = state.queued().len() == 0 || self.cycles >= Lookahead::CYCLES_MAX;
        self.cycles > 0 && (is_over || (self.is_out_of_time)())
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

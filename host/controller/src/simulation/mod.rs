//! A controller on a virtual clock: all that is due at one instant, then one cycle.

mod executor;
mod lookahead;

use executor::{Runs, VirtualExecutor};
pub use lookahead::Lookahead;
use slotwise_core::{Cycle, Ending, Job, JobId, Outcome, Scope, Seconds, State, Time};

use crate::change::Change;
use crate::controller::Controller;
use crate::run::Exit;

/// A policy that only ever books jobs for later would otherwise keep the clock running for good.
const IDLE_CYCLES_MAX: u32 = 10_000;

/// What a simulation plays, and who hears what comes of it.
pub trait Workload {
    /// Why it cannot be played on.
    type Error;

    /// How long a job really runs, if that is less than its walltime.
    fn runtime(&self, _job: &Job) -> Option<Seconds> {
        None
    }

    /// When it next has something to do.
    fn next_event(&self, _state: &State, _now: Time) -> Option<Time> {
        None
    }

    /// Does what is due, after the exits of an instant and before its cycle.
    fn advance(&mut self, _simulation: &mut Simulation) -> Result<(), Self::Error> {
        Ok(())
    }

    /// Whether the simulation should stop before its next cycle.
    fn has_seen_enough(&self) -> bool {
        false
    }

    /// Hears of a cycle, before its changes.
    fn on_cycle(&mut self, _cycle: Cycle) {}

    /// Hears of a change, which the executor has acted on.
    fn on_change(&mut self, change: Change, controller: &mut Controller, now: Time);
}

/// Drives a controller with the virtual executor.
pub struct Simulation {
    /// [Settle](Self::settle) after each call that changes it.
    pub controller: Controller,
    /// How much each cycle plans.
    pub scope: Scope,
    /// After this many cycles in a row in which nothing came, started or ended, wake-ups are ignored.
    pub idle_cycles_max: u32,
    now: Time,
    runs: Runs,
    is_cycle_due: bool,
    idle_cycles: u32,
    /// Empty between calls, and kept for its memory.
    changes: Vec<Change>,
}

impl Simulation {
    /// Begins at `now`. The jobs that run already carry on.
    pub fn new(controller: Controller, now: Time, workload: &impl Workload) -> Self {
        let mut simulation = Self {
            controller,
            scope: Scope::Starts,
            idle_cycles_max: IDLE_CYCLES_MAX,
            now,
            runs: Runs::default(),
            is_cycle_due: false,
            idle_cycles: 0,
            changes: Vec::new(),
        };
        simulation.catch_up(workload);
        simulation
    }

    /// Executes the jobs that were [described](Controller::describe) as running.
    pub fn catch_up(&mut self, workload: &impl Workload) {
        let runtime = |job: &Job| workload.runtime(job);
        self.controller.catch_up(&mut VirtualExecutor {
            runs: &mut self.runs,
            now: self.now,
            runtime,
        });
    }

    /// The virtual time.
    pub fn now(&self) -> Time {
        self.now
    }

    /// Plays all that is due before `time`, moves the clock there, and asks for a cycle.
    pub fn move_to<W: Workload>(&mut self, time: Time, workload: &mut W) -> Result<(), W::Error> {
        self.run_until(time, workload)?;
        self.now = time.max(self.now);
        self.is_cycle_due = true;
        self.idle_cycles = 0;
        Ok(())
    }

    /// Plays each instant before `limit` at which something is due.
    pub fn run_until<W: Workload>(
        &mut self,
        limit: Time,
        workload: &mut W,
    ) -> Result<(), W::Error> {
        while !workload.has_seen_enough()
            && let Some(now) = self.next_instant(workload).filter(|&now| now < limit)
        {
            self.now = now;
            self.idle_cycles += 1;
            if workload.next_event(self.controller.state(), now).is_some_and(|next| next <= now) {
                self.idle_cycles = 0;
            }
            self.end_what_is_due(workload);
            workload.advance(self)?;
            self.cycle(workload);
        }
        Ok(())
    }

    /// When something is next due, if anything ever is.
    pub fn next_instant(&self, workload: &impl Workload) -> Option<Time> {
        if self.is_cycle_due {
            return Some(self.now);
        }
        let end = self.runs.next_end().map(|(end, _)| end);
        let event = workload.next_event(self.controller.state(), self.now);
        let wake = self.controller.wake_at().filter(|_| self.idle_cycles < self.idle_cycles_max);
        end.into_iter().chain(event).chain(wake).min().map(|next| next.max(self.now))
    }

    /// Runs one cycle now.
    pub fn cycle(&mut self, workload: &mut impl Workload) {
        self.is_cycle_due = false;
        workload.on_cycle(self.controller.cycle(self.now, self.scope));
        self.settle(workload);
    }

    /// Lets each job succeed that has run for its time.
    pub fn end_what_is_due(&mut self, workload: &mut impl Workload) {
        while let Some((_, job)) = self.runs.next_end().filter(|&(end, _)| end <= self.now) {
            self.exit(
                job,
                Ending { outcome: Outcome::Succeeded, exit_code: Some(0) },
                None,
                workload,
            );
        }
    }

    /// The process of a job exits now. Returns whether it had one.
    pub fn exit(
        &mut self,
        job: JobId,
        ending: Ending,
        peak_mib: Option<u64>,
        workload: &mut impl Workload,
    ) -> bool {
        let had_process = self.deliver(job, ending, peak_mib);
        self.settle(workload);
        had_process
    }

    /// Executes the controller's changes and tells the workload of them, until there are no more.
    pub fn settle(&mut self, workload: &mut impl Workload) {
        loop {
            self.controller.take_changes(&mut self.changes);
            let runtime = |job: &Job| workload.runtime(job);
            let mut executor = VirtualExecutor { runs: &mut self.runs, now: self.now, runtime };
            self.controller.instruct(&self.changes, &mut executor);
            let cut_short = self.runs.take_cut_short();
            if self.changes.is_empty() && cut_short.is_empty() {
                return;
            }
            for change in self.changes.drain(..) {
                if matches!(change, Change::Started { .. }) {
                    self.idle_cycles = 0;
                }
                workload.on_change(change, &mut self.controller, self.now);
            }
            for (job, outcome) in cut_short {
                self.deliver(job, Ending { outcome, exit_code: Some(1) }, None);
            }
        }
    }

    fn deliver(&mut self, job: JobId, ending: Ending, peak_mib: Option<u64>) -> bool {
        let Some((attempt, ending)) = self.runs.finish(job, ending) else { return false };
        let mut exit = Exit::new(attempt, ending, self.now);
        exit.peak_mib = peak_mib;
        self.is_cycle_due = true;
        self.idle_cycles = 0;
        self.controller.on_exit(&exit, self.now)
    }
}

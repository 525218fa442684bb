//! When the daemon runs a cycle, and what it does about faults.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use slotwise_controller::Error;
use slotwise_core::{Cause, Fault, Scope, State, Time};

use super::Daemon;
use crate::capture;
use crate::wire::{Announcement, LastFault};

/// Submissions alone may keep the daemon in cycles for a quarter of its time, but wait for one no
/// longer than a second.
const REST_FACTOR: u32 = 3;
const REST_MAX: Duration = Duration::from_secs(1);
/// A sleep does not notice that the time of day has jumped, so it lasts no longer than this.
const SLEEP_MAX: Duration = Duration::from_secs(60);

/// When the next cycle is due.
pub(super) struct Pace {
    pub(super) due: Option<Instant>,
    rested: Instant,
    pub(super) is_capturing: Arc<AtomicBool>,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self { due: Some(Instant::now()), rested: Instant::now(), is_capturing: Arc::default() }
    }

    /// Asks for a cycle at once.
    pub(super) fn hasten(&mut self) {
        self.due = Some(Instant::now());
    }

    /// Asks for a cycle once the last one has been paid for, so that a burst of submissions shares it.
    pub(super) fn request(&mut self) {
        self.due.get_or_insert(self.rested);
    }

    /// How long until it is worth asking again, if a cycle is wanted at all. `wake_at` is by the
    /// time of day, which can jump.
    fn rest(&self, wake_at: Option<Time>, since_epoch: Duration) -> Option<Duration> {
        let until_wake = wake_at.map(|time| {
            Duration::from_secs(time.max(0) as u64).saturating_sub(since_epoch).min(SLEEP_MAX)
        });
        self.due
            .map(|due| due.saturating_duration_since(Instant::now()))
            .into_iter()
            .chain(until_wake)
            .min()
    }
}

impl Daemon {
    /// How long until a cycle is due, if one is wanted and there is somebody to start jobs.
    pub(super) fn until_cycle(&self) -> Option<Duration> {
        if !self.executors.has_keeper() && !self.outside.is_current {
            return None;
        }
        self.pace.rest(self.controller.wake_at(), self.shared.clock.time_of_day())
    }

    pub(super) fn follow_the_clock(&mut self) {
        let Some(jump) = self.jumps.jump(&*self.shared.clock) else { return };
        tracing::warn!("the clock has moved by {jump} s; the starts of running jobs move with it");
        self.controller.on_clock_jump(jump, self.shared.now());
        self.pace.hasten();
    }

    pub(super) fn cycle_if_due(&mut self) {
        if self.until_cycle() != Some(Duration::ZERO) {
            return;
        }
        let began = Instant::now();
        let (cycle, faulted) =
            self.controller.cycle_keeping_faults(self.shared.now(), Scope::Starts);
        let time = began.elapsed();
        self.pace.due = None;
        self.pace.rested = Instant::now() + (time * REST_FACTOR).min(REST_MAX);
        self.shared.status().counters.count_cycle(time);
        self.report(&cycle.faults);
        if let Some(state) = faulted {
            self.capture(state);
        }
    }

    /// The `admit` policy may have been asked, and have failed.
    pub(super) fn report_admission(&self, error: Option<&Error>) {
        self.report(error.and_then(Error::fault).map_or(&[], std::slice::from_ref));
    }

    /// Also brings the list of policies that are set aside up to date.
    pub(super) fn report(&self, faults: &[Fault]) {
        let mut status = self.shared.status();
        status.set_aside.clear();
        for (index, set) in self.controller.policies().sets.iter().enumerate() {
            let aside = set.health().filter_map(|(hook, name, health)| {
                Some(((index, hook, Arc::clone(name)), health.set_aside_until?))
            });
            status.set_aside.extend(aside);
        }
        for fault in faults.iter().filter(|fault| fault.failure.cause != Cause::SetAside) {
            let LastFault { fault, .. } = status.last_fault.insert(LastFault {
                at: self.shared.now(),
                fault: fault.into(),
                capture: None,
            });
            tracing::warn!("{fault}");
            self.shared.announce(Announcement::Fault {
                hook: fault.hook.clone(),
                policy: fault.policy.clone(),
                cause: fault.cause.clone(),
            });
        }
    }

    /// Writes the state as the failed cycle saw it, on another thread and one at a time.
    fn capture(&self, state: Arc<State>) {
        if self.pace.is_capturing.swap(true, Ordering::AcqRel) {
            return;
        }
        let (shared, active, is_capturing) = (
            Arc::clone(&self.shared),
            Arc::clone(&self.active),
            Arc::clone(&self.pace.is_capturing),
        );
        std::thread::spawn(move || {
            let scenario = capture::scenario(&shared.folder, &active, &state);
            match capture::keep(&shared.folder, &scenario, state.cycles()) {
                Ok(path) => {
                    tracing::info!("`slotwise plan {}` reproduces that cycle", path.display());
                    shared
                        .status()
                        .last_fault
                        .iter_mut()
                        .for_each(|last| last.capture = Some(path.to_string_lossy().into_owned()));
                }
                Err(error) => tracing::warn!("the cycle could not be captured: {error}"),
            }
            is_capturing.store(false, Ordering::Release);
        });
    }
}

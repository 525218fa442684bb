//! When the daemon runs a cycle, and what it does about faults.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use slotwise_core::{Cause, Event, Fault, JobState, Recovery, Scope, Time};

use super::Daemon;
use crate::capture;
use crate::store::Change;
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
    /// By the time of day, which can jump.
    wake_at: Option<Time>,
    pub(super) is_capturing: Arc<AtomicBool>,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            due: Some(Instant::now()),
            rested: Instant::now(),
            wake_at: None,
            is_capturing: Arc::default(),
        }
    }

    /// Asks for a cycle at once.
    pub(super) fn hasten(&mut self) {
        self.due = Some(Instant::now());
    }

    /// Asks for a cycle once the last one has been paid for, so that a burst of submissions shares it.
    pub(super) fn request(&mut self) {
        self.due.get_or_insert(self.rested);
    }

    pub(super) fn wake_at(&mut self, time: Time) {
        self.wake_at = Some(time);
    }

    /// How long until it is worth asking again, if a cycle is wanted at all.
    pub(super) fn rest(&self, since_epoch: Duration) -> Option<Duration> {
        let until_wake = self.wake_at.map(|time| {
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
    /// If the time of day has been set, moves the starts of the running jobs with it. Each then has
    /// as much of its walltime left as before, and is charged for the time that it really ran.
    pub(super) fn follow_the_clock(&mut self) {
        let Some(jump) = self.jumps.jump(&*self.shared.clock) else { return };
        tracing::warn!("the clock has moved by {jump} s; the starts of running jobs move with it");
        let mut events = Vec::new();
        for job in self.scheduler.state().booked() {
            if let JobState::Running(booking) = &job.state {
                events.push(Event::Redate(job.id, booking.start + jump));
            }
        }
        for event in events {
            self.apply(event);
        }
        self.absorb_effects_now();
        self.pace.hasten();
    }

    pub(super) fn cycle_if_due(&mut self) {
        if !self.can_start()
            || self.pace.rest(self.shared.clock.time_of_day()) != Some(Duration::ZERO)
        {
            return;
        }
        let began = Instant::now();
        let cycle = self.scheduler.cycle(self.shared.now(), &mut self.policies, Scope::Starts);
        let time = began.elapsed();
        (self.pace.due, self.pace.wake_at, self.pace.rested) =
            (None, None, Instant::now() + (time * REST_FACTOR).min(REST_MAX));
        self.shared.status().counters.count_cycle(time);
        self.report(&cycle.faults);
        if cycle.faults.iter().any(|fault| fault.failure.cause != Cause::SetAside) {
            self.capture();
        }
        self.scheduler.commit(&cycle);
        self.absorb_effects(cycle.now, None);
        if cycle.faults.iter().any(|fault| fault.recovery == Recovery::Paused) {
            let paused = self.scheduler.state().paused_queues();
            self.unwritten.extend(paused.map(|(queue, cause)| Change::Paused {
                queue: queue.into(),
                cause: Some(cause.into()),
            }));
        }
    }

    /// Also brings the list of policies that are set aside up to date.
    pub(super) fn report(&self, faults: &[Fault]) {
        let mut status = self.shared.status();
        status.set_aside.clear();
        for (index, set) in self.policies.sets.iter().enumerate() {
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
    fn capture(&self) {
        if self.pace.is_capturing.swap(true, Ordering::AcqRel) {
            return;
        }
        let (shared, snapshot, is_capturing) =
            (Arc::clone(&self.shared), self.snapshot(), Arc::clone(&self.pace.is_capturing));
        std::thread::spawn(move || {
            let scenario = capture::scenario(&shared.folder, &snapshot.active, &snapshot.state);
            match capture::keep(&shared.folder, &scenario, snapshot.state.cycles()) {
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

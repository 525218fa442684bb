//! Running a cycle, and reporting the policies' faults.

use std::sync::Arc;
use std::time::{Duration, Instant};

use slotwise_controller::Error;
use slotwise_core::{Cause, Fault, Scope};

use super::Daemon;
use crate::wire::{Announcement, LastFault};

impl Daemon {
    /// How long until a cycle is due, if one is wanted and there is somebody to start jobs.
    pub(super) fn until_cycle(&self) -> Option<Duration> {
        if !self.executors.has_keeper() && !self.outside.is_current() {
            return None;
        }
        if self.shared.folder_problem().is_some() {
            return Some(crate::warden::ROUND);
        }
        let rest = self.pace.rest(self.controller.wake_at(), self.shared.clock.time_of_day())?;
        let held_until = self.shared.status().cycles_held_until;
        Some(held_until.map_or(rest, |it| rest.max(it.saturating_duration_since(Instant::now()))))
    }

    pub(super) fn follow_the_clock(&mut self) {
        let Some(jump) = self.jumps.jump(&*self.shared.clock) else { return };
        tracing::warn!("the clock has moved by {jump} s; the starts of running jobs move with it");
        self.controller.on_clock_jump(jump, self.shared.now());
        self.pace.hasten();
    }

    pub(super) fn cycle_if_due(&mut self) {
        if self.until_cycle() != Some(Duration::ZERO) || !self.shared.has_room() {
            return;
        }
        let began = Instant::now();
        let (cycle, faulted) =
            self.controller.cycle_keeping_faults(self.shared.now(), Scope::Starts);
        let time = began.elapsed();
        self.pace.on_cycle(time);
        self.shared.status().counters.count_cycle(time);
        self.report(&cycle.faults);
        if let Some(state) = faulted {
            self.captures.start(&self.shared, &self.active, state);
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
}

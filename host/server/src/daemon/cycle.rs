//! Running a cycle, and reporting the policies' faults.

use std::time::{Duration, Instant};

use slotwise_controller::Error;
use slotwise_core::Scope;

use super::Daemon;

impl Daemon {
    /// How long until a cycle is due, if one is wanted and there is somebody to start jobs.
    pub(super) fn until_cycle(&self) -> Option<Duration> {
        let can_start = self.executors.has_keeper() || self.outside.is_current();
        if !can_start || self.mirroring().is_some() {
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
        let (began, now) = (Instant::now(), self.shared.now());
        // A cycle that time alone has brought may change no job, and yet the reasons why jobs wait.
        if self.controller.wake_at().is_some_and(|wake_at| wake_at <= now) {
            self.shared.advance();
        }
        let (cycle, faulted) = self.controller.cycle_keeping_faults(now, Scope::Starts);
        let time = began.elapsed();
        self.pace.on_cycle(time);
        self.shared.status().counters.count_cycle(time);
        if !cycle.is_interrupted {
            self.shared.attention.on_whole_cycle();
        }
        self.notices.on_cycle(&self.shared, &self.controller, &cycle.faults);
        if let Some(state) = faulted {
            self.captures.start(&self.shared, &self.active, state);
        }
    }

    /// The `admit` policy may have been asked, and have failed.
    pub(super) fn report_admission(&mut self, error: &Error) {
        if let Some(fault) = error.fault() {
            self.notices.on_fault(&self.shared, fault);
        }
    }
}

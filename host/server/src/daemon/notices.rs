//! Telling admins and owners of the policies' faults, for as long as those last.

use std::sync::Arc;

use slotwise_controller::Controller;
use slotwise_core::{Cause, Fault, Hook, offence};
use slotwise_formats::plan::FaultEntry;

use crate::shared::Shared;
use crate::wire::{Announcement, LastFault};

/// For how many jobs it is remembered that they broke a policy.
const OFFENCES_KEPT: usize = 4096;

#[derive(Default)]
pub(super) struct Notices {
    /// The last fault, until its cause is gone.
    standing: Option<Fault>,
}

impl Notices {
    pub(super) fn on_cycle(&mut self, shared: &Shared, controller: &Controller, faults: &[Fault]) {
        for fault in faults.iter().filter(|fault| fault.failure.cause != Cause::SetAside) {
            self.on_fault(shared, fault);
        }
        let (policies, mut status) = (controller.policies(), shared.status());
        status.set_aside.clear();
        for (hook, name, health) in policies.sets.iter().flat_map(|set| set.health()) {
            for (queue, until) in health.set_aside() {
                status.set_aside.insert((Arc::clone(queue), hook, Arc::clone(name)), until);
            }
        }
        drop(status);
        self.end_if(shared, |it| {
            it.hook != Hook::Admit && !policies.still_has(it, controller.state())
        });
    }

    pub(super) fn on_admission(&mut self, shared: &Shared, queue: &str) {
        self.end_if(shared, |it| {
            it.hook == Hook::Admit && it.queues.iter().any(|its| **its == *queue)
        });
    }

    /// The policies that failed are gone.
    pub(super) fn on_swap(&mut self, shared: &Shared) {
        self.standing = None;
        let mut status = shared.status();
        status.last_fault = None;
        status.set_aside.clear();
    }

    pub(super) fn on_fault(&mut self, shared: &Shared, fault: &Fault) {
        let (mut status, entry) = (shared.status(), FaultEntry::from(fault));
        let generation = status.active.generation.number;
        tracing::warn!("in {} of generation {generation}, {entry}", entry.queues_in_words());
        for frame in &entry.backtrace {
            tracing::warn!("    in {frame}");
        }
        let words = offence(fault.hook, &fault.policy, &fault.failure.message, &fault.recovery);
        let words = Arc::<str>::from(words);
        for offender in &fault.offenders {
            status.offences.insert((offender.whole, fault.hook), Arc::clone(&words));
            if status.offences.len() > OFFENCES_KEPT {
                status.offences.pop_first();
            }
        }
        shared.announce(Announcement::Fault {
            hook: entry.hook.clone(),
            policy: entry.policy.clone(),
            cause: entry.cause.clone(),
        });
        let at = shared.now();
        status.last_fault =
            Some(LastFault { at, generation, ended: None, fault: entry, capture: None });
        self.standing = Some(fault.clone());
    }

    fn end_if(&mut self, shared: &Shared, is_over: impl FnOnce(&mut Fault) -> bool) {
        if self.standing.take_if(is_over).is_some()
            && let Some(last) = &mut shared.status().last_fault
        {
            last.ended = Some(shared.now());
        }
    }
}

//! Giving up on candidates from another thread.

use std::sync::Mutex;

use slotwise_core::{Interrupt, Policies};

use super::SwapError;
use crate::threads::lock;

/// Once it is cancelled, it stays so.
#[derive(Default)]
pub(super) struct Cancellation {
    interrupt: Interrupt,
    /// That of the policies that were last put on trial.
    on_trial: Mutex<Interrupt>,
}

impl Cancellation {
    pub(super) fn cancel(&self) {
        self.interrupt.raise();
        lock(&self.on_trial).raise();
    }

    /// What a compiler should stop at.
    pub(super) fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    /// From now on, cancelling interrupts these policies.
    pub(super) fn cover(&self, policies: &Policies) -> Result<(), SwapError> {
        *lock(&self.on_trial) = policies.interrupt.clone();
        self.check()
    }

    pub(super) fn check(&self) -> Result<(), SwapError> {
        if self.interrupt.is_raised() { Err(SwapError::Cancelled) } else { Ok(()) }
    }
}

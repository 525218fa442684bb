//! Keeping the state of a cycle with a fault, off the daemon's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use slotwise_core::State;

use crate::active::Active;
use crate::capture;
use crate::shared::Shared;

#[derive(Default)]
pub(super) struct Captures {
    is_busy: Arc<AtomicBool>,
}

impl Captures {
    /// Writes the state as the failed cycle saw it, unless another is still being written.
    pub(super) fn start(&self, shared: &Arc<Shared>, active: &Arc<Active>, state: Arc<State>) {
        if self.is_busy.swap(true, Ordering::AcqRel) {
            return;
        }
        let (shared, active) = (Arc::clone(shared), Arc::clone(active));
        let is_busy = Arc::clone(&self.is_busy);
        std::thread::spawn(move || {
            write(&shared, &active, &state);
            is_busy.store(false, Ordering::Release);
        });
    }

    #[cfg(test)]
    pub(super) fn disable(&self) {
        self.is_busy.store(true, Ordering::Release);
    }
}

fn write(shared: &Shared, active: &Active, state: &State) {
    let scenario = capture::scenario(&shared.folder, active, state);
    match capture::keep(&shared.folder, &scenario, state.cycles()) {
        Ok(path) => {
            tracing::info!("`slotwise plan {}` reproduces that cycle", path.display());
            if let Some(last) = &mut shared.status().last_fault {
                last.capture = Some(path.to_string_lossy().into_owned());
            }
        }
        Err(error) => tracing::warn!("the cycle could not be captured: {error}"),
    }
}

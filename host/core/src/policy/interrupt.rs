//! Stopping a policy from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// While it is raised, every call of the policies that share it fails with
/// [`Cause::Interrupted`](crate::Cause::Interrupted). A clone is the same flag.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Ends the call that is under way within milliseconds, and later ones at once.
    pub fn raise(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    /// Lets calls run again. Returns whether it was raised.
    pub fn lower(&self) -> bool {
        self.0.swap(false, Ordering::SeqCst)
    }

    /// Whether calls must stop.
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

//! Starting the daemon's threads, and locking between them.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic in any of the daemon's threads ends the process, so a poisoned lock needs no care.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Starts a thread on which policies can run.
pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> std::io::Result<std::thread::JoinHandle<()>> {
    std::thread::Builder::new()
        .name(name.into())
        .stack_size(slotwise_sandbox::THREAD_STACK_BYTES)
        .spawn(work)
}

//! Who executes the jobs that the scheduler starts.

pub mod local;
mod socket;

pub use socket::SocketPath;

/// The time of day, in seconds since the Unix epoch.
pub fn now() -> slotwise_core::Time {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as slotwise_core::Time
}

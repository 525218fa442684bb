//! Who executes the jobs that the scheduler starts.

mod attempt;
mod disk;
pub mod end_command;
pub mod external;
mod file_id;
mod groups;
pub mod local;
pub mod oar;
mod socket;

pub use attempt::exit_now;
pub use file_id::{FileId, is_at};
pub use groups::group_names;
use slotwise_controller::{Attempt, Exit, Owner};
pub use socket::SocketPath;

/// The time of day, in seconds since the Unix epoch.
pub fn now() -> slotwise_core::Time {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as slotwise_core::Time
}

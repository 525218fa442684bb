//! The limits that several formats share.

/// The most tasks in the groups and arrays of one file.
pub(crate) const FILE_TASKS_MAX: u64 = 2_000_000;

/// The most tasks in one group. A job may have five times as many.
pub const TASKS_MAX: usize = 100_000;

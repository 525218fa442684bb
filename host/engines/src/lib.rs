//! Who executes the jobs that the scheduler starts.

pub mod local;

//! What a job is: its attributes and states, its group of tasks, and what its types mean.

pub(crate) mod flaw;
pub(crate) mod job;
pub(crate) mod role;
pub(crate) mod tasks;

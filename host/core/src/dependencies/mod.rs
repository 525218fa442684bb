//! What jobs wait for, and the verdicts on that.

pub(crate) mod dependency;
pub(crate) mod loops;
pub(crate) mod sets;

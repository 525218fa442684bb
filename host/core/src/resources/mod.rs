//! Sets of units, cells and hosts.

pub(crate) mod bits;
pub(crate) mod hostlist;
pub(crate) mod levels;
pub(crate) mod portion;
pub(crate) mod units;

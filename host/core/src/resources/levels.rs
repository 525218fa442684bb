//! The levels that measure one thing in units of two sizes.

/// The level of memory whose units are GiB.
pub const MEMORY_GIB: &str = "memory";
/// The level of memory whose units are MiB.
pub const MEMORY_MIB: &str = "memory_mib";
/// The level of a node's scratch space, in MiB.
pub const STORAGE_MIB: &str = "storage_mib";
/// The same in GiB.
pub const STORAGE_GIB: &str = "storage_gib";
/// How many units of [`MEMORY_MIB`] make one of [`MEMORY_GIB`].
pub const MIB_IN_GIB: u32 = 1024;
/// The levels that stand for memory, each with the MiB in one of its units.
pub const MEMORY_LEVELS: [(&str, u64); 2] = [(MEMORY_GIB, MIB_IN_GIB as u64), (MEMORY_MIB, 1)];

/// The level that this one is a finer measure of, and how many of its units make one of that.
pub(crate) fn coarser(level: &str) -> Option<(&'static str, u32)> {
    match level {
        MEMORY_MIB => Some((MEMORY_GIB, MIB_IN_GIB)),
        "millicore" => Some(("core", 1000)),
        STORAGE_MIB => Some((STORAGE_GIB, MIB_IN_GIB)),
        _ => None,
    }
}

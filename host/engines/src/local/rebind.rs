//! Moving a running job's threads off the processors that it has returned.

use std::fs;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, getpgid};

/// A thread that is born during a pass can inherit the old processors, so passes are repeated.
const PASSES_MAX: usize = 4;

/// Holds every thread of a process group to `cpus`.
pub(super) fn rebind(group: Pid, cpus: &[usize]) {
    for _ in 0..PASSES_MAX {
        let processes = ids_in("/proc").filter(|&process| getpgid(Some(process)) == Ok(group));
        let threads = processes.flat_map(|process| ids_in(&format!("/proc/{process}/task")));
        // An error means that the thread is gone, or is no longer ours to move.
        if threads.filter(|&thread| narrow(thread, cpus) == Ok(true)).count() == 0 {
            return;
        }
    }
}

fn ids_in(folder: &str) -> impl Iterator<Item = Pid> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

/// Whether the thread had to move. One that pinned itself keeps what it can of its choice.
fn narrow(thread: Pid, cpus: &[usize]) -> nix::Result<bool> {
    let before = sched_getaffinity(thread)?;
    let kept: Vec<_> = cpus.iter().copied().filter(|&cpu| before.is_set(cpu) == Ok(true)).collect();
    let mut after = CpuSet::new();
    let allowed = if kept.is_empty() { cpus } else { &kept };
    for &cpu in allowed {
        after.set(cpu)?;
    }
    if after == before {
        return Ok(false);
    }
    sched_setaffinity(thread, &after).map(|()| true)
}

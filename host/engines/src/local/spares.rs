//! The cgroups of runs that have just ended, for the next runs with the same limits. Making and
//! removing one takes an eighth of the time of a trivial task.

use std::time::{Duration, Instant};

use super::Confinement;
use super::cgroup::Cgroup;

/// The next launch comes within milliseconds if one is waiting.
const KEPT_FOR: Duration = Duration::from_millis(100);
const SPARES_MAX: usize = 64;

/// A cgroup with the limits that are set on it, which runs use one after another.
#[derive(Clone, Debug)]
pub(super) struct Enclosure {
    pub(super) cgroup: Cgroup,
    pub(super) confinement: Confinement,
    /// What earlier runs have used in it.
    pub(super) earlier_cpu_ms: u64,
}

/// Each with the time of its removal, oldest first. They have no process, and next to nothing
/// charged to them.
#[derive(Debug, Default)]
pub(super) struct Spares(Vec<(Instant, Enclosure)>);

impl Spares {
    pub(super) fn keep(&mut self, spare: Enclosure) {
        if self.0.len() < SPARES_MAX {
            self.0.push((Instant::now() + KEPT_FOR, spare));
        } else {
            spare.cgroup.remove();
        }
    }

    pub(super) fn take(&mut self, confinement: &Confinement) -> Option<Enclosure> {
        let index = self.0.iter().rposition(|(_, it)| it.confinement == *confinement)?;
        Some(self.0.remove(index).1)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.0.first().map(|&(due, _)| due)
    }

    pub(super) fn remove_due(&mut self, now: Instant) {
        let due = self.0.partition_point(|&(due, _)| due <= now);
        for (_, spare) in self.0.drain(..due) {
            spare.cgroup.remove();
        }
    }
}

impl Drop for Spares {
    fn drop(&mut self) {
        self.remove_due(Instant::now() + KEPT_FOR);
    }
}

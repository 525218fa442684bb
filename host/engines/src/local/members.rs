//! All the processes of one run, and what they use.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::reap::Reaped;
use super::rebind::rebind;
use super::spares::{Enclosure, Spares};
use super::whereabouts::MARK_VARIABLE;
use super::{Confinement, processes};

/// What stays charged to a cgroup counts against its next run, and may be taken for its peak.
const SPARE_BYTES_MAX: u64 = 4 << 20;

/// What a run has used.
#[derive(Debug)]
pub(super) struct Use {
    pub(super) peak_mib: Option<u64>,
    pub(super) cpu_ms: Option<u64>,
    /// Set if the kernel killed a process for lack of memory. It completes "job 7 ...".
    pub(super) shortage: Option<String>,
}

#[derive(Debug)]
pub(super) struct Members {
    monitor: Pid,
    monitor_end: Option<Reaped>,
    enclosure: Enclosure,
    mark: String,
    watched: Watched,
}

/// What has been seen of a run's memory.
#[derive(Clone, Copy, Debug, Default)]
struct Watched {
    /// The size of the runner. The first process began as a copy of it, and the kernel counts that.
    inherited_bytes: u64,
    samples: u32,
    /// The most that they were seen to hold together.
    seen_bytes: u64,
}

impl Watched {
    /// Samples miss a brief peak, but the kernel knows that of the `largest` process. Its peak for
    /// the cgroup is only a bound, since cached files are `charged` too. It is 0 if nobody knows.
    fn peak(self, largest: u64, charged: Option<u64>) -> u64 {
        let both = self.seen_bytes.max(largest);
        let measured = match charged {
            _ if largest > self.inherited_bytes => both,
            // The first sample may have come before the job began.
            _ if self.samples > 1 => self.seen_bytes,
            Some(_) => both,
            None => 0,
        };
        charged.map_or(measured, |charged| charged.min(measured))
    }
}

impl Members {
    /// `inherited_bytes` is the size of the runner.
    pub(super) fn new(
        monitor: Pid,
        enclosure: Enclosure,
        mark: String,
        inherited_bytes: u64,
    ) -> Self {
        let watched = Watched { inherited_bytes, ..Watched::default() };
        Self { monitor, monitor_end: None, enclosure, mark, watched }
    }

    pub(super) fn on_monitor_end(&mut self, end: Reaped) {
        self.monitor_end = Some(end);
    }

    /// Once the monitor has exited. It is 0 unless a signal ended it.
    pub(super) fn monitor_status(&self) -> Option<i32> {
        self.monitor_end.map(|end| end.status)
    }

    /// The monitor is none of them. A job that has the runner's own rights can leave its cgroup, so
    /// that alone is not enough.
    fn list(&self) -> BTreeSet<Pid> {
        let mut found = match self.monitor_end {
            None => processes::descendants([self.monitor]),
            Some(_) if self.enclosure.cgroup.tracks() => BTreeSet::new(),
            Some(_) => processes::marked(&format!("{MARK_VARIABLE}={}", self.mark)),
        };
        found.extend(self.enclosure.cgroup.processes());
        found
    }

    pub(super) fn is_empty(&self) -> bool {
        self.monitor_status() == Some(0)
            || self.list().iter().all(|&it| processes::birth(it).is_none())
    }

    pub(super) fn signal(&self, signals: &[Signal]) {
        if signals.contains(&Signal::SIGKILL) {
            self.enclosure.cgroup.kill();
        }
        let processes = self.list();
        for &signal in signals {
            for &process in &processes {
                let _already_gone = kill(process, signal);
            }
        }
    }

    pub(super) fn signal_monitor(&self, signal: Signal) {
        if self.monitor_end.is_none() {
            let _it_is_not_reaped_yet = kill(self.monitor, signal);
        }
    }

    /// Holds them to fewer units, if they have lost processors.
    pub(super) fn narrow(&mut self, confinement: &Confinement) {
        if !confinement.cpus.is_empty() && confinement.cpus != self.enclosure.confinement.cpus {
            self.enclosure.confinement = confinement.clone();
            self.confine_again();
            rebind(|| self.list(), &confinement.cpus);
        }
    }

    pub(super) fn confine_again(&self) {
        let _it_holds_more_memory_than_that =
            self.enclosure.cgroup.confine(&self.enclosure.confinement);
    }

    /// Looks at their memory, and returns whether they have run out of it.
    pub(super) fn sample(&mut self) -> bool {
        let of_each = || {
            // Until its exec the first process shares the monitor's memory, and so has its extent.
            let shared = processes::mapped_pages(self.monitor);
            let own = self.list().into_iter().filter(|&it| processes::mapped_pages(it) != shared);
            own.map(processes::held_bytes).sum()
        };
        let held = self.enclosure.cgroup.held_bytes().unwrap_or_else(of_each);
        self.watched.seen_bytes = self.watched.seen_bytes.max(held);
        self.watched.samples = self.watched.samples.saturating_add(1);
        self.enclosure.cgroup.has_memory_kill()
    }

    /// Removes the cgroup, or leaves it to `spares` if it is as good as new.
    pub(super) fn close(&self, spares: Option<&mut Spares>) -> Use {
        let charged = self.enclosure.cgroup.charged_peak_bytes();
        let mut peak =
            self.watched.peak(self.monitor_end.map_or(0, |end| end.largest_bytes), charged);
        let shortage = self.enclosure.cgroup.has_memory_kill().then(|| {
            let memory = self.enclosure.confinement.memory;
            let limit = memory.limit().filter(|&limit| charged.unwrap_or(limit) >= limit / 10 * 9);
            peak = limit.unwrap_or(peak);
            memory.explain_kill(limit.is_some(), peak.div_ceil(1 << 20))
        });
        let all_cpu_ms = self.enclosure.cgroup.cpu_ms();
        let cpu_ms = all_cpu_ms.map(|all| all.saturating_sub(self.enclosure.earlier_cpu_ms));
        let cpu_ms = cpu_ms.or(self.monitor_end.map(|end| end.cpu_ms));
        let is_clean = self.monitor_status() == Some(0)
            && shortage.is_none()
            && charged.is_some_and(|bytes| bytes <= SPARE_BYTES_MAX);
        match spares.filter(|_| is_clean) {
            Some(spares) => spares.keep(Enclosure {
                earlier_cpu_ms: all_cpu_ms.unwrap_or(0),
                ..self.enclosure.clone()
            }),
            None => _ = self.enclosure.cgroup.remove(),
        }
        Use { peak_mib: (peak > 0).then(|| peak.div_ceil(1 << 20)), cpu_ms, shortage }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_of_the_runner_is_never_taken_for_that_of_a_job() {
        let watched = |samples| Watched { inherited_bytes: 90, samples, seen_bytes: 2 };
        assert_eq!([watched(9).peak(83, None), watched(9).peak(83, Some(500))], [2, 2]);
        assert_eq!([watched(1).peak(83, None), watched(1).peak(83, Some(40))], [0, 40]);
        assert_eq!([watched(1).peak(300, None), watched(9).peak(300, Some(500))], [300, 300]);
    }
}

//! Starting jobs on this machine, and watching over them.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use slotwise_core::{JobId, Time};

use super::inheritance::Ceilings;
use super::members::Members;
use super::monitor::Monitor;
use super::reap::reap;
use super::reports::Reports;
use super::running::{Finish, Running, Terms};
use super::spares::{Enclosure, Spares};
use super::spawn::{Names, SpawnError, Spawner};
use super::whereabouts::Whereabouts;
use super::{Invocation, Launch, processes};

/// How often the memory of every run is looked at.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// With very many runs it is less often, so that it takes no more than one part in this of the time.
const SAMPLE_SHARE: u32 = 50;
/// Each holds a copy of its environment.
const PREPARED_MAX: usize = 16;

/// A launch that only lacks its process.
struct Prepared {
    monitor: Monitor,
    enclosure: Enclosure,
    terms: Terms,
    names: Names,
}

/// Runs jobs, each beneath a monitor process and in a cgroup of its own.
///
/// It reaps every child of the process, so there can be only one, and nothing else may wait for a
/// child. Call [`Self::poll`] after each `SIGCHLD` and at [`Self::next_deadline`].
pub struct Runner {
    prepared: Vec<Prepared>,
    /// By their monitors.
    runs: BTreeMap<Pid, Running>,
    /// Those whose monitors have exited, and whose ids a new monitor may get.
    ending: Vec<Running>,
    finished: Vec<Finish>,
    whereabouts: Whereabouts,
    cgroups_made: u64,
    spares: Spares,
    unenforced: Option<String>,
    ceilings: Ceilings,
    needs_room: bool,
    reports: Reports,
    next_sample: Instant,
}

impl Runner {
    /// A runner with no jobs. The thread that launches them must outlive them.
    pub fn new() -> io::Result<Self> {
        // The orphans of a monitor that was killed come to us to be reaped.
        nix::sys::prctl::set_child_subreaper(true)?;
        let (whereabouts, unenforced) = Whereabouts::of_this_process();
        Ok(Self {
            prepared: Vec::new(),
            runs: BTreeMap::new(),
            ending: Vec::new(),
            finished: Vec::new(),
            whereabouts,
            cgroups_made: 0,
            spares: Spares::default(),
            unenforced,
            ceilings: Ceilings::of_this_process(),
            needs_room: false,
            reports: Reports::new()?,
            next_sample: Instant::now(),
        })
    }

    /// One that starts no job while the disk of its output is full.
    pub(super) fn needing_room(self) -> Self {
        Self { needs_room: true, ..self }
    }

    /// What jobs are not held to here, why, and what to do about it.
    pub fn unenforced(&self) -> Option<&str> {
        self.unenforced.as_deref()
    }

    pub(super) fn whereabouts(&self) -> &Whereabouts {
        &self.whereabouts
    }

    /// Whether every job that was launched has been reported ended.
    pub fn is_idle(&self) -> bool {
        self.prepared.is_empty()
            && self.runs.is_empty()
            && self.ending.is_empty()
            && self.finished.is_empty()
    }

    /// Starts a job, by the next [`Self::poll`] at the latest, and waits for nothing that it does.
    /// One that cannot start is reported as failed.
    pub fn launch(&mut self, run: Invocation<'_>) {
        match self.prepare(run) {
            Ok(prepared) => self.prepared.push(prepared),
            Err(error) => self.finished.push(Finish::unstarted(run.launch.attempt, &error)),
        }
        if self.prepared.len() >= PREPARED_MAX {
            self.fork_prepared();
        }
    }

    fn prepare(&mut self, run: Invocation<'_>) -> Result<Prepared, SpawnError> {
        let confinement = &run.launch.confinement;
        let enclosure = match self.spares.take(confinement) {
            Some(spare) => spare,
            None => {
                self.cgroups_made += 1;
                let cgroup = self.whereabouts.make_cgroup(self.cgroups_made, confinement)?;
                Enclosure { cgroup, confinement: confinement.clone(), earlier_cpu_ms: 0 }
            }
        };
        let Self { whereabouts, ceilings, needs_room, .. } = &*self;
        let monitor = Spawner { whereabouts, ceilings, needs_room: *needs_room }
            .monitor(run, &enclosure.cgroup)
            .inspect_err(|_| _ = enclosure.cgroup.remove())?;
        Ok(Prepared { monitor, enclosure, terms: Terms::of(run.launch), names: Names::of(run) })
    }

    /// After a fork, the first write to each page is a fault. Forks in a row share those.
    fn fork_prepared(&mut self) {
        if self.prepared.is_empty() {
            return;
        }
        let own_bytes = processes::own_bytes();
        let forks = Vec::from_iter(self.prepared.iter().map(|it| it.monitor.fork(&self.reports)));
        for (Prepared { enclosure, terms, names, .. }, fork) in self.prepared.drain(..).zip(forks) {
            match fork {
                Ok(monitor) => {
                    let mark = self.whereabouts.mark(terms.attempt);
                    let members = Members::new(monitor, enclosure, mark, own_bytes);
                    self.runs.insert(monitor, Running::new(terms, members, names));
                }
                Err(errno) => {
                    enclosure.cgroup.remove();
                    let error = SpawnError::Fork(errno.into());
                    self.finished.push(Finish::unstarted(terms.attempt, &error));
                }
            }
        }
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Running> {
        self.fork_prepared();
        self.runs.values_mut().chain(&mut self.ending)
    }

    /// Gives a run that is under way the units and the walltime that `launch` has now.
    pub fn amend(&mut self, launch: &Launch) {
        if let Some(run) = self.all().find(|run| run.attempt() == launch.attempt) {
            run.amend(launch);
        }
    }

    /// Before version 254, systemd can only restart a daemon by turning its controllers off.
    pub(super) fn restore_limits(&mut self) {
        if self.whereabouts.restore_controllers() {
            self.spares = Spares::default();
            for run in self.all() {
                run.confine_again();
            }
        }
    }

    /// Sends a job TERM, and KILL after the grace period. It ends as cancelled.
    pub fn stop(&mut self, job: JobId) {
        for run in self.all().filter(|run| run.attempt().job() == job) {
            run.stop();
        }
    }

    /// Sends a job its checkpoint signal, and stops it at `until`. It ends as preempted, whatever
    /// its exit status, unless it is cancelled meanwhile or was ending already. A job that is told
    /// again gets no second signal, and is stopped at the earlier time.
    pub fn evict(&mut self, job: JobId, until: Time) {
        let due = Instant::now() + Duration::from_secs((until - crate::now()).max(0) as u64);
        for run in self.all().filter(|run| run.attempt().job() == job) {
            run.evict(due);
        }
    }

    /// Ends the grace period of every job that is being stopped.
    pub fn hurry(&mut self) {
        for run in self.all() {
            run.hurry();
        }
    }

    /// When [`Self::poll`] next has something to do, even if no child exits.
    pub fn next_deadline(&self) -> Option<Instant> {
        let sample = (!self.runs.is_empty()).then_some(self.next_sample);
        let at_once = (!self.finished.is_empty() || !self.prepared.is_empty()).then(Instant::now);
        let of_runs = self.runs.values().chain(&self.ending).map(Running::next_deadline);
        of_runs.chain(sample).chain(at_once).chain(self.spares.next_deadline()).min()
    }

    /// The jobs that have ended since the last call. A job has ended when all its processes have.
    pub fn poll(&mut self) -> Vec<Finish> {
        self.poll_beside(|_, _| {})
    }

    /// As [`Self::poll`], in a process that has children of its own. `on_other` is told of each
    /// that has exited, with its status as a shell gives it.
    pub fn poll_beside(&mut self, mut on_other: impl FnMut(Pid, i32)) -> Vec<Finish> {
        self.fork_prepared();
        let ends = Vec::from_iter(std::iter::from_fn(|| reap().ok().flatten()));
        while let Some((monitor, report)) = self.reports.take() {
            if let Some(run) = self.runs.get_mut(&monitor) {
                run.on_report(report);
            }
        }
        for end in ends {
            if let Some(mut run) = self.runs.remove(&end.child) {
                run.on_monitor_end(end);
                self.ending.push(run);
            } else {
                on_other(end.child, end.status);
            }
        }
        self.sample();
        let now = Instant::now();
        let mut goes_on = |run: &mut Running| {
            let is_over = run.advance(now);
            if is_over {
                self.finished.push(run.finish(&mut self.spares));
            }
            !is_over
        };
        self.runs.retain(|_, run| goes_on(run));
        self.ending.retain_mut(goes_on);
        self.spares.remove_due(now);
        std::mem::take(&mut self.finished)
    }

    fn sample(&mut self) {
        let began = Instant::now();
        if began >= self.next_sample {
            for run in self.runs.values_mut() {
                run.sample();
            }
            self.next_sample = began + SAMPLE_INTERVAL.max(began.elapsed() * SAMPLE_SHARE);
        }
    }
}

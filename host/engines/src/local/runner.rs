//! Watching over running jobs: their exits, their walltimes, and what they leave behind.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use slotwise_core::{JobId, Outcome, Seconds, Time};

use super::Invocation;
use super::child::Failures;
use super::rebind::rebind;
use super::spawn::{Names, SpawnError, spawn};
use crate::attempt::CANNOT_RUN;
use crate::{Attempt, Exit};

/// The time between TERM and KILL, unless another is chosen.
pub const DEFAULT_GRACE: Seconds = 5;

/// How often to look at a group whose leader is gone; its last exit may not be signalled to us.
const LINGER_POLL: Duration = Duration::from_millis(100);

/// How long a killed process may take to go. One that waits for a mount that hangs can stay for good,
/// but runs no more of its code.
const KILL_PATIENCE: Duration = Duration::from_secs(3);

/// What became of a launch.
#[derive(Debug)]
pub struct Finish {
    /// How it ended.
    pub exit: Exit,
    /// Whether it never started, only because of the state of the machine or of the folder of logs.
    pub is_blameless: bool,
}

impl Finish {
    fn unstarted(attempt: Attempt, error: &SpawnError) -> Self {
        let problem = Some(error.to_string());
        let exit = crate::exit_now(attempt, Outcome::Failed, Some(CANNOT_RUN), problem);
        Self { exit, is_blameless: error.is_blameless() }
    }
}

#[derive(Debug)]
struct Group {
    attempt: Attempt,
    names: Names,
    /// Why its leader never became the job's program.
    failure: Option<SpawnError>,
    began: Instant,
    /// The processors that it is bound to; if empty, all of them.
    cpus: Vec<usize>,
    grace: Duration,
    /// When it gets its next signal, or after KILL is no longer waited for.
    deadline: Instant,
    is_terminated: bool,
    is_killed: bool,
    checkpoint_signal: Option<Signal>,
    /// When it gets that, if it has yet to.
    checkpoint_at: Option<Instant>,
    /// Why it was stopped, if that was before its leader exited.
    stopped_as: Option<Outcome>,
    /// The leader's, once it has exited.
    exit_code: Option<i32>,
    peak_mib: Option<u64>,
}

/// Runs jobs, each as a process group.
///
/// It reaps every child of the process, so there can be only one, and nothing else may wait for a
/// child. Call [`Self::poll`] after each `SIGCHLD` and at [`Self::next_deadline`].
#[derive(Debug)]
pub struct Runner {
    groups: BTreeMap<Pid, Group>,
    needs_room: bool,
    failures: Failures,
    finished: Vec<Finish>,
}

impl Runner {
    /// A runner with no jobs. The thread that launches them must outlive them.
    pub fn new() -> io::Result<Self> {
        // Orphans come to us to be reaped. As zombies elsewhere they would keep their group alive.
        nix::sys::prctl::set_child_subreaper(true)?;
        let failures = Failures::new()?;
        Ok(Self { groups: BTreeMap::new(), needs_room: false, failures, finished: Vec::new() })
    }

    /// One that starts no job while the disk of its output is full.
    pub(super) fn needing_room(self) -> Self {
        Self { needs_room: true, ..self }
    }

    /// Whether every job that was launched has been reported ended.
    pub fn is_idle(&self) -> bool {
        self.groups.is_empty() && self.finished.is_empty()
    }

    /// Starts a job, and waits for nothing that it does. One that cannot start is reported as failed.
    pub fn launch(&mut self, run: Invocation<'_>) {
        let launch = run.launch;
        let (leader, names) = match spawn(run, self.needs_room, &self.failures) {
            Ok(child) => child,
            Err(error) => return self.finished.push(Finish::unstarted(launch.attempt, &error)),
        };
        let after = |seconds: Seconds| Instant::now() + Duration::from_secs(seconds.into());
        // At the very start a job could not have set up its handler.
        let warning = launch.checkpoint.filter(|asked| asked.delay < launch.walltime);
        let group = Group {
            attempt: launch.attempt,
            names,
            failure: None,
            began: Instant::now(),
            cpus: launch.cpus.clone(),
            grace: Duration::from_secs(launch.grace.into()),
            deadline: after(launch.walltime),
            is_terminated: false,
            is_killed: false,
            checkpoint_signal: launch.checkpoint.map(|asked| asked.signal.0),
            checkpoint_at: warning.map(|asked| after(launch.walltime - asked.delay)),
            stopped_as: None,
            exit_code: None,
            peak_mib: None,
        };
        self.groups.insert(leader, group);
    }

    /// Moves a run to these processors, if they are others than it has. With none, it stays.
    pub fn bind(&mut self, attempt: Attempt, cpus: &[usize]) {
        let run = self.groups.iter_mut().find(|(_, group)| group.attempt == attempt);
        if let Some((&leader, group)) = run
            && !cpus.is_empty()
            && group.cpus != cpus
        {
            group.cpus = cpus.into();
            rebind(leader, cpus);
        }
    }

    /// Sends a job TERM, and KILL after the grace period. It ends as cancelled.
    pub fn stop(&mut self, job: JobId) {
        for (&leader, group) in
            self.groups.iter_mut().filter(|(_, group)| group.attempt.job() == job)
        {
            if group.stopped_as == Some(Outcome::Preempted) {
                group.stopped_as = Some(Outcome::Cancelled);
            }
            if !group.is_terminated {
                group.terminate(leader, Outcome::Cancelled);
            }
        }
    }

    /// Sends a job its checkpoint signal, and stops it at `until`. It ends as preempted, whatever
    /// its exit status, unless it is cancelled meanwhile or was ending already. A job that is told
    /// again gets no second signal, and is stopped at the earlier time.
    pub fn evict(&mut self, job: JobId, until: Time) {
        let now = Instant::now();
        let due = now + Duration::from_secs((until - crate::now()).max(0) as u64);
        let is_running = |group: &&mut Group| group.attempt.job() == job && !group.is_terminated;
        for group in self.groups.values_mut().filter(is_running) {
            if group.stopped_as.replace(Outcome::Preempted).is_none() {
                group.checkpoint_at = Some(now);
            }
            group.deadline = group.deadline.min(due);
        }
    }

    /// Ends the grace period of every job that is being stopped.
    pub fn hurry(&mut self) {
        let stopping = self.groups.values_mut().filter(|it| it.is_terminated && !it.is_killed);
        for group in stopping {
            group.deadline = Instant::now();
        }
    }

    /// When [`Self::poll`] next has something to do, even if no child exits.
    pub fn next_deadline(&self) -> Option<Instant> {
        let now = Instant::now();
        let lingering = self
            .groups
            .values()
            .any(|group| group.exit_code.is_some())
            .then_some(now + LINGER_POLL);
        let unreported = (!self.finished.is_empty()).then_some(now);
        self.groups
            .values()
            .flat_map(|group| [Some(group.deadline), group.checkpoint_at])
            .flatten()
            .chain(lingering)
            .chain(unreported)
            .min()
    }

    /// The jobs that have ended since the last call. A job has ended when its whole group has.
    pub fn poll(&mut self) -> Vec<Finish> {
        while let Some((child, exit_code, peak_mib)) = reap() {
            if let Some(group) = self.groups.get_mut(&child) {
                group.exit_code = Some(exit_code);
                group.peak_mib = Some(peak_mib);
            }
        }
        while let Some((child, step, errno)) = self.failures.take() {
            if let Some(group) = self.groups.get_mut(&child) {
                group.failure = Some(group.names.explain(step, errno));
            }
        }
        let now = Instant::now();
        self.groups.retain(|&leader, group| {
            let is_over = group.advance(leader, now);
            if is_over {
                self.finished.push(group.finish());
            }
            !is_over
        });
        std::mem::take(&mut self.finished)
    }
}

/// Any child that has exited, with its status as a shell reports it, and the peak in MiB of the
/// largest among it and the descendants that it waited for.
#[expect(
    unsafe_code,
    reason = "nix's `waitpid` reaps a child that a real-time signal killed, and then loses it"
)]
fn reap() -> Option<(Pid, i32, u64)> {
    let mut status = 0;
    // SAFETY: `rusage` is only integers, for which zero is a value.
    let mut usage: nix::libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointers are to locals that outlive the call.
    let child =
        unsafe { nix::libc::wait4(-1, &raw mut status, nix::libc::WNOHANG, &raw mut usage) };
    let status = ExitStatus::from_raw(status);
    (child > 0).then(|| {
        let exit_code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        (
            Pid::from_raw(child),
            exit_code,
            u64::try_from(usage.ru_maxrss).unwrap_or(0).div_ceil(1024),
        )
    })
}

impl Group {
    /// Sends the signals that are due. Returns whether the job is over.
    fn advance(&mut self, leader: Pid, now: Instant) -> bool {
        let (is_due, has_exited) = (self.deadline <= now, self.exit_code.is_some());
        if self.is_killed {
            return has_exited || is_due;
        }
        if has_exited && killpg(leader, None).is_err() {
            return true;
        }
        if self.checkpoint_at.take_if(|at| *at <= now).is_some()
            && let Some(signal) = self.checkpoint_signal
        {
            self.signal(leader, signal);
        }
        if !self.is_terminated && (is_due || has_exited) {
            self.terminate(leader, Outcome::TimedOut);
        } else if is_due {
            self.signal(leader, Signal::SIGKILL);
            self.is_killed = true;
            self.deadline = now + KILL_PATIENCE;
        }
        false
    }

    fn signal(&self, leader: Pid, signal: Signal) {
        // A child that has only just been forked has no group yet.
        if killpg(leader, signal).is_err() && self.exit_code.is_none() {
            let _already_gone = kill(leader, signal);
        }
    }

    fn terminate(&mut self, leader: Pid, outcome: Outcome) {
        self.signal(leader, Signal::SIGTERM);
        // A stopped process would not act on TERM.
        self.signal(leader, Signal::SIGCONT);
        self.stopped_as = self.stopped_as.or(self.exit_code.is_none().then_some(outcome));
        self.checkpoint_at = None;
        self.is_terminated = true;
        self.deadline = Instant::now() + self.grace;
    }

    fn finish(&self) -> Finish {
        let mut finish = match (&self.failure, self.stopped_as) {
            (Some(error), None) => Finish::unstarted(self.attempt, error),
            _ => Finish { exit: self.exit(), is_blameless: false },
        };
        finish.exit.seconds = Some(self.began.elapsed().as_secs_f64().round() as Seconds);
        finish
    }

    fn exit(&self) -> Exit {
        let code = self.exit_code.unwrap_or(128 + Signal::SIGKILL as i32);
        let by_itself = if code == 0 { Outcome::Succeeded } else { Outcome::Failed };
        let outcome = self.stopped_as.unwrap_or(by_itself);
        let mut exit = crate::exit_now(self.attempt, outcome, Some(code), None);
        exit.peak_mib = self.peak_mib;
        exit
    }
}

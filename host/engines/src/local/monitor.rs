//! The process that stays above one job for as long as that has any.
//!
//! The job's orphans become its children, so all that the job started is beneath it, with or without
//! a cgroup. It carries the job's output, and kills the job if the runner dies. The runner waits for
//! none of this, since a folder, a file or a program may be on a mount that hangs.
//!
//! It is the copy of a process with several threads, so it only makes system calls on values that
//! were built before the fork: it neither allocates nor locks.
#![expect(unsafe_code, reason = "a fork is much cheaper than starting this program again")]

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, killpg};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, ForkResult, Pid};

use super::child::Child;
use super::detach::detach;
use super::fork::fork;
use super::log::TAIL_BYTES;
use super::reap::reap;
use super::relay::{Destination, Relay, open_stream};
use super::reports::{Report, Reports, Step};
use super::title::Title;

const BUFFER_BYTES: usize = 64 << 10;
/// More than a pipe holds. A process outside the job may have been handed the pipe, and write on.
const LAST_BUFFERS_MAX: usize = 64;
const STREAMS: [Step; 2] = [Step::Output, Step::Error];

/// All that a monitor needs.
pub(super) struct Monitor {
    pub(super) title: Title,
    pub(super) child: Child,
    pub(super) input: CString,
    pub(super) output: Destination,
    /// If `None`, errors go where the output does.
    pub(super) error: Option<Destination>,
    pub(super) umask: Mode,
    pub(super) cpus: Option<CpuSet>,
}

/// A monitor whose job has started.
struct Watch<'a> {
    runner: Pid,
    reports: &'a Reports,
    first_process: Pid,
    signals: SignalFd,
    relays: [Option<Relay<'a>>; 2],
    buffer: &'a mut [u8],
}

impl Monitor {
    /// Returns at once. The monitor exits with 0 once the job has no process left.
    pub(super) fn fork(&self, reports: &Reports) -> nix::Result<Pid> {
        let runner = Pid::this();
        // A signal must wait until the monitor has dropped the runner's handlers.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the child neither allocates nor locks, and ends in `_exit`.
        let forked = unsafe { fork() }.map(|side| match side {
            ForkResult::Parent { child } => child,
            ForkResult::Child => {
                match self.start(runner, reports) {
                    Ok(watch) => self.see_out(watch),
                    Err((step, errno)) => {
                        reports.send(Report::Unstarted(step, errno));
                        while reap().is_ok() {
                            std::thread::yield_now();
                        }
                    }
                }
                signal_hook::low_level::exit(0)
            }
        });
        mask.thread_set_mask().expect("a thread can have a mask that it had before");
        forked
    }

    fn start<'a>(&self, runner: Pid, reports: &'a Reports) -> Result<Watch<'a>, (Step, Errno)> {
        let unfit = |errno| (Step::Process, errno);
        detach(reports.writer().as_raw_fd()).map_err(unfit)?;
        self.prepare(runner).map_err(unfit)?;
        let memory = map_memory(BUFFER_BYTES + TAIL_BYTES + self.child.stack_bytes());
        let (buffer, rest) =
            memory.map_err(|errno| (Step::Fork, errno))?.split_at_mut(BUFFER_BYTES);
        let (tail, stack) = rest.split_at_mut(TAIL_BYTES);
        let relays = self.open_streams(tail)?;

        SigSet::all().thread_set_mask().map_err(unfit)?;
        prctl::set_pdeathsig(None).map_err(unfit)?;
        let heard = Signal::SIGCHLD | Signal::SIGTERM;
        let signals = SignalFd::with_flags(&heard, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK);
        let signals = signals.map_err(|errno| (Step::Fork, errno))?;
        self.act_as_owner(false).map_err(unfit)?;
        let first_process = self.child.start(stack)?;
        // The owner's disk quota is to hold for the output.
        let _it_did_before = self.act_as_owner(true);
        // The runner may have looked for the job's processes before there was one.
        while let Ok(Some(signal)) = signals.read_signal() {
            if signal.ssi_signo == Signal::SIGTERM as u32 {
                let _already_gone = kill(first_process, Signal::SIGTERM);
            }
        }
        Ok(Watch { runner, reports, first_process, signals, relays, buffer })
    }

    /// Until the job starts, the monitor dies of TERM and with the runner, even if it hangs on a file.
    fn prepare(&self, runner: Pid) -> nix::Result<()> {
        self.title.take()?;
        prctl::set_child_subreaper(true)?;
        umask(self.umask);
        if let Some(cpus) = &self.cpus {
            sched_setaffinity(Pid::from_raw(0), cpus)?;
        }
        if let Some(owner) = &self.child.owner {
            owner.join_groups()?;
        }
        self.act_as_owner(true)?;
        // Changing user clears this, so it comes after.
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if unistd::getppid() != runner {
            return Err(Errno::ESRCH);
        }
        SigSet::from(Signal::SIGTERM).thread_unblock()
    }

    /// Its real user stays root, so the owner can neither signal it nor read its memory.
    fn act_as_owner(&self, is_owner: bool) -> nix::Result<()> {
        self.child.owner.as_ref().map_or(Ok(()), |owner| owner.act(is_owner))
    }

    /// They become the monitor's own standard streams, which the child inherits.
    fn open_streams<'a>(
        &self,
        tail: &'a mut [u8],
    ) -> Result<[Option<Relay<'a>>; 2], (Step, Errno)> {
        open_stream(&self.input, OFlag::O_RDONLY)
            .and_then(unistd::dup2_stdin)
            .map_err(|errno| (Step::Input, errno))?;
        let (output, pipe) =
            Relay::open(&self.output, tail).map_err(|errno| (Step::Output, errno))?;
        unistd::dup2_stdout(&pipe).map_err(|errno| (Step::Output, errno))?;
        let error = self.error.as_ref().map(|error| Relay::open(error, &mut []));
        let (error, own_pipe) = error.transpose().map_err(|errno| (Step::Error, errno))?.unzip();
        unistd::dup2_stderr(own_pipe.unwrap_or(pipe)).map_err(|errno| (Step::Error, errno))?;
        Ok([Some(output), error])
    }

    fn see_out(&self, mut watch: Watch<'_>) {
        let mut is_orphaned = false;
        while watch.has_processes() {
            is_orphaned |= watch.wait(is_orphaned);
            if is_orphaned {
                // Nobody would enforce the job's walltime any more.
                kill_children();
            }
        }
        watch.close();
        if is_orphaned && self.act_as_owner(false).is_ok() {
            self.child.cgroup.remove();
        }
    }
}

impl Watch<'_> {
    fn has_processes(&mut self) -> bool {
        let mut is_news = false;
        loop {
            match reap() {
                Ok(Some(reaped)) if reaped.child == self.first_process => {
                    self.reports.send(Report::Exited(reaped.status));
                    // Another process of the job may get that id.
                    self.first_process = Pid::from_raw(0);
                    is_news = true;
                }
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => return false,
            }
        }
        if is_news {
            self.wake_runner();
        }
        true
    }

    fn wake_runner(&self) {
        if unistd::getppid() == self.runner {
            let _died_just_now = kill(self.runner, Signal::SIGCHLD);
        }
    }

    /// Waits for output or an exit, and carries the output. Returns whether the runner has died.
    fn wait(&mut self, is_orphaned: bool) -> bool {
        let signals = PollFd::new(self.signals.as_fd(), PollFlags::POLLIN);
        let pipe = |stream: usize| match &self.relays[stream] {
            Some(relay) => PollFd::new(relay.pipe(), PollFlags::POLLIN),
            None => signals.clone(),
        };
        let runner = PollFd::new(self.reports.writer(), PollFlags::empty());
        let mut sources = [pipe(0), pipe(1), signals.clone(), runner];
        // The children of a process that was killed come to the monitor without a signal.
        let (count, timeout) = if is_orphaned { (3, 10_u8.into()) } else { (4, PollTimeout::NONE) };
        let _interrupted = poll(&mut sources[..count], timeout);
        let [output, error, signals, runner] = sources.map(|it| it.any().unwrap_or(true));
        while signals && matches!(self.signals.read_signal(), Ok(Some(_))) {}
        for (stream, is_ready) in [output, error].into_iter().enumerate() {
            if is_ready {
                self.carry(stream);
            }
        }
        runner
    }

    /// If a file takes no more, its pipe is closed, so that the job's next write fails too.
    fn carry(&mut self, stream: usize) -> bool {
        let Some(relay) = &mut self.relays[stream] else { return false };
        relay.carry(self.buffer).unwrap_or_else(|errno| {
            self.relays[stream] = None;
            self.reports.send(Report::Unwritable(STREAMS[stream], errno));
            false
        })
    }

    fn close(mut self) {
        for (stream, step) in STREAMS.into_iter().enumerate() {
            for _ in 0..LAST_BUFFERS_MAX {
                if !self.carry(stream) {
                    break;
                }
            }
            match self.relays[stream].take().map(Relay::close) {
                Some(Ok(bytes @ 1..)) => self.reports.send(Report::LeftOut(bytes)),
                Some(Err(errno)) => self.reports.send(Report::Unwritable(step, errno)),
                _ => {}
            }
        }
    }
}

/// Kills as many as one read lists. The last id may be cut off, and is known to be whole only by the
/// space after it.
fn kill_children() {
    let mut listed = [0; 1024];
    let file = fcntl::open(c"/proc/thread-self/children", OFlag::O_RDONLY, Mode::empty());
    let length = file.and_then(|file| unistd::read(file, &mut listed)).unwrap_or(0);
    let listed = str::from_utf8(&listed[..length]).unwrap_or_default();
    for id in listed.split_inclusive(' ').filter_map(|id| id.strip_suffix(' ')?.parse().ok()) {
        let _it_leads_no_group = killpg(Pid::from_raw(id), Signal::SIGKILL);
        let _not_ours_to_kill = kill(Pid::from_raw(id), Signal::SIGKILL);
    }
}

/// Zeroed pages, which cost nothing until they are touched, and last until the monitor exits.
fn map_memory(bytes: usize) -> nix::Result<&'static mut [u8]> {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping overlaps nothing.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(Errno::last());
    }
    // SAFETY: the mapping has that many bytes, is never unmapped, and has no other reference.
    Ok(unsafe { std::slice::from_raw_parts_mut(start.cast(), bytes) })
}

//! A job's first process, from the fork to the exec.
//!
//! Its parent does not wait for any of this, since a folder, an output file or a program may be on a
//! mount that hangs. A child that fails says why on a pipe, and exits. It is the copy of a process
//! with several threads, so it only makes system calls on values that were built before the fork:
//! it neither allocates nor locks.
#![expect(unsafe_code, reason = "the standard library's spawn waits until the child has execed")]

use std::convert::Infallible;
use std::ffi::{CString, NulError, OsStr, c_char};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{self, FcntlArg, OFlag};
use nix::libc;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::stat::Mode;
use nix::unistd::{self, ForkResult, Gid, Pid};

use crate::attempt::CANNOT_RUN;
use crate::{Owner, disk};

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// What a child was doing when it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Process,
    Output,
    Folder,
    Program,
}

const STEPS: [Step; 4] = [Step::Process, Step::Output, Step::Folder, Step::Program];

/// The pipe on which children say why they could not start. A record is a process id, a step and an
/// error number, and is short enough to be written whole.
#[derive(Debug)]
pub(super) struct Failures {
    reader: PipeReader,
    writer: PipeWriter,
}

impl Failures {
    pub(super) fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        fcntl::fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self { reader, writer })
    }

    /// A child's record is here before the child has exited.
    pub(super) fn take(&self) -> Option<(Pid, Step, Errno)> {
        let mut record = [[0; 4]; 3];
        (&self.reader).read_exact(record.as_flattened_mut()).ok()?;
        let [child, step, errno] = record.map(i32::from_ne_bytes);
        Some((Pid::from_raw(child), *STEPS.get(step as usize)?, Errno::from_raw(errno)))
    }

    fn report(&self, step: Step, errno: Errno) {
        let record = [unistd::getpid().as_raw(), step as i32, errno as i32].map(i32::to_ne_bytes);
        let _the_parent_is_gone = (&self.writer).write(record.as_flattened());
    }
}

/// A list of strings, as `execve` takes it.
pub(super) struct Strings {
    _owned: Vec<CString>,
    pointers: Vec<*const c_char>,
}

impl Strings {
    pub(super) fn new(texts: impl Iterator<Item = Vec<u8>>) -> Result<Self, NulError> {
        let owned: Vec<CString> = texts.map(CString::new).collect::<Result<_, _>>()?;
        let pointers = owned.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
        Ok(Self { _owned: owned, pointers })
    }
}

/// All that a child needs.
pub(super) struct Setup {
    pub(super) words: Strings,
    pub(super) env: Strings,
    pub(super) output: CString,
    pub(super) needs_room: bool,
    pub(super) folder: CString,
    pub(super) cpus: Option<CpuSet>,
    /// With all of that user's groups.
    pub(super) owner: Option<(Owner, Vec<Gid>)>,
}

impl Setup {
    /// Returns at once. The child puts itself in a session, and so a process group, of its own.
    pub(super) fn fork(&self, failures: &Failures) -> nix::Result<Pid> {
        let parent = unistd::getpid();
        // A signal for the job must wait until the child has dropped its parent's handlers.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the child neither allocates nor locks, and ends in `execvp` or `_exit`.
        let forked = unsafe { unistd::fork() }.map(|side| match side {
            ForkResult::Parent { child } => child,
            ForkResult::Child => {
                let Err((step, errno)) = self.become_the_job(parent, failures);
                failures.report(step, errno);
                signal_hook::low_level::exit(CANNOT_RUN)
            }
        });
        mask.thread_set_mask().expect("a thread can have a mask that it had before");
        forked
    }

    fn become_the_job(
        &self,
        parent: Pid,
        failures: &Failures,
    ) -> Result<Infallible, (Step, Errno)> {
        leave_the_parent(failures).map_err(|errno| (Step::Process, errno))?;
        self.confine(parent).map_err(|errno| (Step::Process, errno))?;
        self.open_output().map_err(|errno| (Step::Output, errno))?;
        unistd::chdir(self.folder.as_c_str()).map_err(|errno| (Step::Folder, errno))?;
        let words = &self.words.pointers;
        if words[0].is_null() {
            return Err((Step::Program, Errno::ENOENT));
        }
        // SAFETY: this process has one thread, and both lists hold C strings that outlive the call,
        // and then a null. `execvp` searches the `PATH` in `environ`, which must be the job's.
        unsafe {
            environ = self.env.pointers.as_ptr();
            libc::execvp(words[0], words.as_ptr());
        }
        Err((Step::Program, Errno::last()))
    }

    /// All that limits a job is set here. What needs the parent's privileges comes before the change
    /// of user.
    fn confine(&self, parent: Pid) -> nix::Result<()> {
        if let Some(cpus) = &self.cpus {
            sched_setaffinity(Pid::from_raw(0), cpus)?;
        }
        if let Some((Owner { uid, gid }, groups)) = &self.owner {
            unistd::setgroups(groups)?;
            unistd::setgid((*gid).into())?;
            unistd::setuid((*uid).into())?;
        }
        // Nobody would enforce its walltime any more. Changing user clears this, so it comes after.
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        if unistd::getppid() == parent { Ok(()) } else { Err(Errno::ESRCH) }
    }

    fn open_output(&self) -> nix::Result<()> {
        // A file can often be made on a full disk. The job would then fail at its first line.
        if self.needs_room && disk::is_full(Path::new(OsStr::from_bytes(self.output.as_bytes()))) {
            return Err(Errno::ENOSPC);
        }
        // With `O_NONBLOCK`, a pipe that nobody has open is an error and not a wait.
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_APPEND | OFlag::O_NOCTTY;
        let mode = Mode::from_bits_truncate(0o666);
        let file = fcntl::open(self.output.as_c_str(), flags | OFlag::O_NONBLOCK, mode)?;
        fcntl::fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
        unistd::dup2_stdout(&file)?;
        unistd::dup2_stderr(&file)
    }
}

/// A child that hangs must hold none of its parent's sockets and locks, and must die of TERM.
fn leave_the_parent(failures: &Failures) -> nix::Result<()> {
    unistd::setsid()?;
    let kept = failures.writer.as_raw_fd() as libc::c_uint;
    for (first, last) in [(3, kept - 1), (kept + 1, libc::c_uint::MAX)] {
        // SAFETY: nothing that owns one of these descriptors is used or dropped in this process.
        // Before Linux 5.9 the call fails, and they are closed by the exec.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the default action runs none of our code. A signal that has no other is refused.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    SigSet::empty().thread_set_mask()?;
    unistd::dup2_stdin(fcntl::open(c"/dev/null", OFlag::O_RDONLY, Mode::empty())?)
}

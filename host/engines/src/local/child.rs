//! A job's first process, from the clone to the exec.
//!
//! It borrows the memory of its monitor, which waits meanwhile. Like the monitor it only makes system
//! calls on values that were built before: it neither allocates nor locks.
#![expect(unsafe_code, reason = "the standard library's spawn allocates, and copies the process")]

use std::cell::Cell;
use std::convert::Infallible;
use std::ffi::{CStr, CString, NulError, c_char, c_int, c_void};

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::Mode;
use nix::unistd::{self, Pid};

use super::cgroup::Entrances;
use super::fork::Credentials;
use super::reports::Step;
use crate::attempt::CANNOT_RUN;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// A list of strings, as `execve` takes it. They share one buffer, since the runner pays for each
/// page that it writes to between two forks.
pub(super) struct Strings {
    _bytes: Vec<u8>,
    pointers: Vec<*const c_char>,
}

impl Strings {
    /// Each string is made of its pieces.
    pub(super) fn new<const N: usize>(strings: &[[&[u8]; N]]) -> Result<Self, NulError> {
        let pieces = strings.as_flattened();
        if let Some(&piece) = pieces.iter().find(|piece| piece.contains(&0)) {
            CString::new(piece)?;
        }
        let length: usize = pieces.iter().map(|piece| piece.len()).sum();
        let mut bytes = Vec::with_capacity(length + strings.len());
        let mut starts = Vec::with_capacity(strings.len());
        for string in strings {
            starts.push(bytes.len());
            string.iter().for_each(|piece| bytes.extend_from_slice(piece));
            bytes.push(0);
        }
        let pointers = starts.into_iter().map(|start| bytes[start..].as_ptr().cast());
        Ok(Self { pointers: pointers.chain([std::ptr::null()]).collect(), _bytes: bytes })
    }
}

/// All that a child needs, beside what it inherits from its monitor.
pub(super) struct Child {
    pub(super) words: Strings,
    pub(super) env: Strings,
    pub(super) folder: CString,
    pub(super) cgroup: Entrances,
    /// How much sooner the kernel kills it when memory is short, from 0 to 1000.
    pub(super) oom_score: &'static CStr,
    /// Each with its soft and its hard value.
    pub(super) limits: Vec<(Resource, u64, u64)>,
    pub(super) owner: Option<Credentials>,
}

struct Call<'a> {
    child: &'a Child,
    monitor: Pid,
    failure: Cell<Option<(Step, Errno)>>,
}

extern "C" fn run_child(call: *mut c_void) -> c_int {
    // SAFETY: `start` passes a `Call`, and does not go on until this process has execed or exited.
    let call = unsafe { &*call.cast::<Call<'_>>() };
    let Err(failure) = call.child.become_the_job(call.monitor);
    call.failure.set(Some(failure));
    CANNOT_RUN
}

impl Child {
    /// For a file with no `#!`, `execvp` copies the list of words to the stack.
    pub(super) fn stack_bytes(&self) -> usize {
        (256 << 10) + size_of_val(&*self.words.pointers).next_multiple_of(4096)
    }

    /// Returns once the child runs the job's program. No signal may have a handler, and `stack` must
    /// end at a page.
    pub(super) fn start(&self, stack: &mut [u8]) -> Result<Pid, (Step, Errno)> {
        let call = Call { child: self, monitor: Pid::this(), failure: Cell::new(None) };
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let (top, argument) = (stack.as_mut_ptr_range().end, (&raw const call).cast_mut());
        // SAFETY: this process has one thread, which sleeps while the child uses its memory.
        let child = unsafe { libc::clone(run_child, top.cast(), flags, argument.cast()) };
        let child = Errno::result(child).map_err(|errno| (Step::Fork, errno))?;
        call.failure.get().map_or(Ok(Pid::from_raw(child)), Err)
    }

    fn become_the_job(&self, monitor: Pid) -> Result<Infallible, (Step, Errno)> {
        self.cgroup.enter().map_err(|errno| (Step::Cgroup, errno))?;
        self.settle(monitor).map_err(|errno| (Step::Process, errno))?;
        unistd::chdir(self.folder.as_c_str()).map_err(|errno| (Step::Folder, errno))?;
        let words = &self.words.pointers;
        if words[0].is_null() {
            return Err((Step::Program, Errno::ENOENT));
        }
        // SAFETY: no other thread runs, and both lists hold C strings that outlive the call, and
        // then a null. `execvp` searches the `PATH` in `environ`, which must be the job's.
        unsafe {
            environ = self.env.pointers.as_ptr();
            libc::execvp(words[0], words.as_ptr());
        }
        Err((Step::Program, Errno::last()))
    }

    /// What needs the monitor's privileges comes before the change of user.
    fn settle(&self, monitor: Pid) -> nix::Result<()> {
        unistd::setsid()?;
        let flags = OFlag::O_WRONLY | OFlag::O_CLOEXEC;
        // Without privileges a score can only rise.
        let _stays_higher = fcntl::open(c"/proc/self/oom_score_adj", flags, Mode::empty())
            .and_then(|file| unistd::write(file, self.oom_score.to_bytes()));
        for &(resource, soft, hard) in &self.limits {
            setrlimit(resource, soft, hard)?;
        }
        if let Some(owner) = &self.owner {
            owner.assume()?;
        }
        // Changing user clears this, so it comes after.
        nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
        if unistd::getppid() != monitor {
            return Err(Errno::ESRCH);
        }
        SigSet::empty().thread_set_mask()
    }
}

//! Forking past the C library, and changing user in the child.
//!
//! The library's `fork` takes and releases every lock of both allocators, in parent and child, which
//! costs a third of a monitor's page faults. A child that never allocates needs none of that. But
//! the library then believes that its other threads still exist, and would wait for them to change
//! user too. So that is asked of the kernel directly as well.
#![expect(unsafe_code, reason = "no crate wraps a bare `clone`")]

use nix::errno::Errno;
use nix::libc;
use nix::unistd::{ForkResult, Pid};
use rustix::thread::{self, Gid, Uid};

use crate::Owner;

/// # Safety
///
/// The child must neither allocate nor lock, may change user only through this module, and must end
/// in `_exit` or an exec.
pub(super) unsafe fn fork() -> nix::Result<ForkResult> {
    let (flags, same_stack) = (libc::c_long::from(libc::SIGCHLD), 0);
    let [first, second] =
        if cfg!(target_arch = "s390x") { [same_stack, flags] } else { [flags, same_stack] };
    // SAFETY: with these flags the call shares nothing, and reads none of its other arguments.
    Ok(match Errno::result(unsafe { libc::syscall(libc::SYS_clone, first, second) })? {
        0 => ForkResult::Child,
        child => ForkResult::Parent { child: Pid::from_raw(child as libc::pid_t) },
    })
}

/// The ids that a job runs under. Each method is for a process with one thread.
pub(super) struct Credentials {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

impl Credentials {
    /// Only this allocates, so it comes before the fork.
    pub(super) fn of(owner: Owner) -> nix::Result<Self> {
        // To the kernel, that id means to leave the present one.
        if [owner.uid, owner.gid].contains(&u32::MAX) {
            return Err(Errno::EINVAL);
        }
        let groups = crate::groups::groups_of(owner)?;
        Ok(Self {
            uid: Uid::from_raw(owner.uid),
            gid: Gid::from_raw(owner.gid),
            groups: groups.into_iter().map(|group| Gid::from_raw(group.as_raw())).collect(),
        })
    }

    /// Takes the supplementary groups, and the effective group.
    pub(super) fn join_groups(&self) -> nix::Result<()> {
        thread::set_thread_groups(&self.groups).map_err(errno)?;
        thread::set_thread_res_gid(None, self.gid, None).map_err(errno)
    }

    /// Makes the owner the effective user, or else the real user again.
    pub(super) fn act(&self, as_owner: bool) -> nix::Result<()> {
        let user = if as_owner { self.uid } else { rustix::process::getuid() };
        thread::set_thread_res_uid(None, user, None).map_err(errno)
    }

    /// Gives up every other user and group for good.
    pub(super) fn assume(&self) -> nix::Result<()> {
        thread::set_thread_gid(self.gid).map_err(errno)?;
        thread::set_thread_uid(self.uid).map_err(errno)
    }
}

fn errno(error: rustix::io::Errno) -> Errno {
    Errno::from_raw(error.raw_os_error())
}

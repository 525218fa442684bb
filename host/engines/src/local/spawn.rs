//! Starting one job's process.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::fcntl::{self, FcntlArg, OFlag};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::stat::Mode;
use nix::unistd::{self, Gid, Pid, User};
use serde::{Deserialize, Serialize};
use slotwise_controller::Start;
use slotwise_core::Seconds;
use slotwise_formats::opencue::frame_env;
use slotwise_formats::spec::Spec;
use slotwise_formats::tasks::{task_env, task_words};

use super::{Checkpoint, Grant};
use crate::{Attempt, Owner};

/// The groups that the user is in now, which need not be those at submission.
fn groups_of(Owner { uid, gid }: Owner) -> nix::Result<Vec<Gid>> {
    let name = User::from_uid(uid.into())?.and_then(|user| CString::new(user.name).ok());
    name.map_or(Ok(vec![gid.into()]), |name| unistd::getgrouplist(&name, gid.into()))
}

/// Why a job's process did not start.
#[derive(Debug, thiserror::Error)]
pub(super) enum SpawnError {
    #[error("its command or environment is unusable: {0}")]
    Unusable(io::Error),
    #[error("its folder, {}, does not exist", .0.display())]
    NoFolder(PathBuf),
    #[error("its output cannot be written in {}: {cause}", folder.display())]
    Output { folder: PathBuf, cause: io::Error },
    #[error("it may not enter {} or run `{}`", folder.display(), words.join(" "))]
    Forbidden { folder: PathBuf, words: Vec<String> },
    #[error("`{program}` cannot be run: {cause}")]
    Program { program: String, cause: io::Error },
}

/// Everything that it takes to run a job once.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Launch {
    /// The run.
    pub attempt: Attempt,
    /// Whom it runs as, and who opens its output, if not this process's own user.
    pub owner: Option<Owner>,
    /// The program and its arguments.
    pub words: Vec<String>,
    /// Added to the environment, which is otherwise empty or this process's. Later entries win.
    pub env: Vec<(String, String)>,
    /// Whether it is this process's.
    pub inherits_env: bool,
    /// Where it runs.
    pub folder: PathBuf,
    /// The absolute path of the file that its standard output and standard error are added to.
    pub output: PathBuf,
    /// The processors that it may run on; if empty, all of them.
    pub cpus: Vec<usize>,
    /// When it is stopped.
    pub walltime: Seconds,
    /// The time between TERM and KILL.
    pub grace: Seconds,
    /// The warning that it asked for.
    pub checkpoint: Option<Checkpoint>,
}

impl Launch {
    /// A run of an admitted job as this process's own user, with only the job's `env` and the
    /// variables that tell it of its place.
    pub fn new(
        (run, spec): (Start<'_>, &Spec),
        env: &BTreeMap<String, String>,
        grant: Grant,
        output: PathBuf,
        grace: Seconds,
    ) -> Self {
        let envs = [env].into_iter().chain(spec.groups.iter().map(|group| &group.env));
        let of_frame = frame_env(run.job, spec.groups.first(), run.cluster, &grant.env, &output);
        let of_place = grant.env.into_iter().chain(task_env(run.job)).chain(of_frame);
        let signal = spec.signal.as_ref().and_then(|name| name.parse().ok()).unwrap_or_default();
        Self {
            attempt: run.attempt,
            owner: None,
            words: task_words(run.job, &spec.command),
            env: envs.flat_map(BTreeMap::clone).chain(of_place).collect(),
            inherits_env: false,
            folder: spec.folder.as_deref().unwrap_or("/").into(),
            output,
            cpus: grant.cpus,
            walltime: run.booking.walltime,
            grace,
            checkpoint: spec.checkpoint.map(|delay| Checkpoint { delay: delay.0, signal }),
        }
    }

    /// Starts the job in a session, and so a process group, of its own.
    pub(super) fn spawn(&self) -> Result<Pid, SpawnError> {
        self.try_spawn().map_err(|cause| match self.output.parent() {
            _ if cause.kind() == io::ErrorKind::InvalidInput => SpawnError::Unusable(cause),
            _ if !self.folder.is_dir() => SpawnError::NoFolder(self.folder.clone()),
            Some(folder) if !self.output.exists() => {
                SpawnError::Output { folder: folder.into(), cause }
            }
            _ if cause.kind() == io::ErrorKind::PermissionDenied => {
                SpawnError::Forbidden { folder: self.folder.clone(), words: self.words.clone() }
            }
            _ => SpawnError::Program {
                program: self.words.first().cloned().unwrap_or_default(),
                cause,
            },
        })
    }

    fn try_spawn(&self) -> io::Result<Pid> {
        let (program, arguments) = self.words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let c_string = |path: &PathBuf| CString::new(path.as_os_str().as_bytes());
        let (output, folder) = (c_string(&self.output)?, c_string(&self.folder)?);
        let mut cpus = CpuSet::new();
        for &cpu in &self.cpus {
            cpus.set(cpu)?;
        }
        let cpus = (!self.cpus.is_empty()).then_some(cpus);

        let owner =
            self.owner.map(|owner| groups_of(owner).map(|groups| (owner, groups))).transpose()?;

        let prepare = move || {
            unistd::setsid()?;
            cpus.map_or(Ok(()), |cpus| sched_setaffinity(Pid::from_raw(0), &cpus))?;
            if let Some((Owner { uid, gid }, groups)) = &owner {
                unistd::setgroups(groups)?;
                unistd::setgid((*gid).into())?;
                unistd::setuid((*uid).into())?;
            }
            // Nobody would enforce its walltime any more. Changing user clears this, so it comes after.
            nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)?;
            // The parent waits for this, so a pipe that nobody reads must not block the opening.
            let flags = OFlag::O_WRONLY
                | OFlag::O_CREAT
                | OFlag::O_APPEND
                | OFlag::O_CLOEXEC
                | OFlag::O_NOCTTY
                | OFlag::O_NONBLOCK;
            let file = fcntl::open(output.as_c_str(), flags, Mode::from_bits_truncate(0o666))?;
            fcntl::fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
            unistd::dup2_stdout(&file)?;
            unistd::dup2_stderr(&file)?;
            Ok(unistd::chdir(folder.as_c_str())?)
        };
        let mut command = Command::new(program);
        if !self.inherits_env {
            command.env_clear();
        }
        command
            .args(arguments)
            .envs(self.env.iter().cloned())
            .env("PWD", &self.folder)
            .stdin(Stdio::null());
        #[expect(unsafe_code, reason = "there is no other way to act between fork and exec")]
        // SAFETY: `prepare` makes only system calls, on values built above; it neither allocates nor locks.
        unsafe {
            command.pre_exec(prepare)
        };
        Ok(Pid::from_raw(command.spawn()?.id() as i32))
    }
}

//! Starting one job's process.

use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::fcntl::{self, FcntlArg, OFlag};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::stat::Mode;
use nix::unistd::{self, Pid};
use slotwise_core::{JobId, Seconds};

/// Everything that it takes to run a job once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The job.
    pub job: JobId,
    /// The program and its arguments.
    pub words: Vec<String>,
    /// The whole environment. Later entries win.
    pub env: Vec<(OsString, OsString)>,
    /// Where it runs.
    pub folder: PathBuf,
    /// The absolute path of the file that its standard output and standard error are added to.
    pub output: PathBuf,
    /// The processors that it may run on; if empty, all of them.
    pub cpus: Vec<usize>,
    /// When it is stopped.
    pub walltime: Seconds,
}

impl Launch {
    /// Starts the job in a session, and so a process group, of its own.
    pub(super) fn spawn(&self) -> Result<Pid, String> {
        self.try_spawn().map_err(|error| match (self.words.first(), self.output.parent()) {
            _ if !self.folder.is_dir() => {
                format!("its folder, {}, does not exist", self.folder.display())
            }
            (_, Some(folder)) if !self.output.exists() => {
                format!("its output cannot be written in {}: {error}", folder.display())
            }
            (program, _) => {
                format!("`{}` cannot be run: {error}", program.map_or("", String::as_str))
            }
        })
    }

    fn try_spawn(&self) -> io::Result<Pid> {
        let (program, arguments) = self.words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let c_string = |path: &PathBuf| CString::new(path.as_os_str().as_bytes());
        let (output, folder) = (c_string(&self.output)?, c_string(&self.folder)?);
        let mut cpus = CpuSet::new();
        self.cpus.iter().try_for_each(|&cpu| cpus.set(cpu))?;
        let cpus = (!self.cpus.is_empty()).then_some(cpus);

        let prepare = move || {
            unistd::setsid()?;
            cpus.map_or(Ok(()), |cpus| sched_setaffinity(Pid::from_raw(0), &cpus))?;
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
        command
            .args(arguments)
            .env_clear()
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

//! Preparing one job's monitor, and saying why a job could not start.

use std::collections::BTreeMap;
use std::ffi::{CString, NulError, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::sched::CpuSet;
use nix::sys::stat::Mode;
use slotwise_formats::text::excerpt;

use super::cgroup::{Cgroup, CgroupError};
use super::child::{Child, Strings};
use super::fork::Credentials;
use super::inheritance::Ceilings;
use super::monitor::Monitor;
use super::relay::Destination;
use super::reports::Step;
use super::title::Title;
use super::whereabouts::{MARK_VARIABLE, Whereabouts};
use super::{Invocation, Launch, Memory};
use crate::disk;

/// A message is stored for each task that fails, so it shows no more of a name than this.
const NAME_CHARS_MAX: usize = 300;

/// Why a job's process did not start, or its output is incomplete.
#[derive(Debug, thiserror::Error)]
pub(super) enum SpawnError {
    #[error("its command or environment is unusable: {0}")]
    Unusable(#[from] NulError),
    #[error("no process can be made for it: {0}")]
    Fork(io::Error),
    #[error("it cannot be confined: {0}")]
    Cgroup(#[from] CgroupError),
    #[error("it cannot enter its cgroup: {0}")]
    Enter(io::Error),
    #[error("its process cannot be given its user, its limits or its processors: {0}")]
    Process(io::Error),
    #[error("its output cannot be written in {folder}: {cause}")]
    Log { folder: String, cause: io::Error },
    #[error("its input, {file}, cannot be read: {cause}")]
    Input { file: String, cause: io::Error },
    #[error("its output cannot be written to {file}: {cause}")]
    Output { file: String, cause: io::Error },
    #[error("its folder, {0}, does not exist")]
    NoFolder(String),
    #[error("it may not enter {folder}: {cause}")]
    Folder { folder: String, cause: io::Error },
    #[error("`{program}` cannot be run: {cause}")]
    Program { program: String, cause: io::Error },
}

impl SpawnError {
    /// Whether the machine lacked memory, processes or cgroups, or the folder of logs is full or
    /// damaged.
    pub(super) fn is_blameless(&self) -> bool {
        match self {
            Self::Fork(_) | Self::Cgroup(_) | Self::Enter(_) => true,
            Self::Log { cause, .. } => {
                let damage =
                    [Errno::ENOENT, Errno::EROFS, Errno::EIO, Errno::ENFILE, Errno::ENOMEM];
                disk::lacks_room(cause)
                    || damage.iter().any(|&errno| cause.raw_os_error() == Some(errno as i32))
            }
            _ => false,
        }
    }
}

/// What a message about a monitor's failure names.
#[derive(Debug)]
pub(super) struct Names {
    program: String,
    folder: String,
    log_folder: String,
    input: Option<String>,
    output: Option<String>,
    error: Option<String>,
}

impl Names {
    pub(super) fn of(run: Invocation<'_>) -> Self {
        let Invocation { program, launch, .. } = run;
        let shown = |path: &Path| excerpt(&path.to_string_lossy(), NAME_CHARS_MAX);
        Self {
            program: excerpt(run.words().first().map_or("", String::as_str), NAME_CHARS_MAX),
            folder: shown(&program.folder),
            log_folder: shown(launch.output.parent().unwrap_or(&launch.output)),
            input: launch.streams.input.as_deref().map(shown),
            output: launch.streams.output.as_deref().map(shown),
            error: launch.streams.error.as_deref().map(shown),
        }
    }

    pub(super) fn explain(&self, step: Step, errno: Errno) -> SpawnError {
        let (folder, cause) = (self.folder.clone(), io::Error::from(errno));
        let error = self.error.as_ref().filter(|_| step == Step::Error);
        match step {
            Step::Fork => SpawnError::Fork(cause),
            Step::Cgroup => SpawnError::Enter(cause),
            Step::Process => SpawnError::Process(cause),
            Step::Input => {
                SpawnError::Input { file: self.input.clone().unwrap_or(NO_INPUT.into()), cause }
            }
            Step::Output | Step::Error => match error.or(self.output.as_ref()) {
                Some(file) => SpawnError::Output { file: file.clone(), cause },
                None => SpawnError::Log { folder: self.log_folder.clone(), cause },
            },
            Step::Folder if errno == Errno::ENOENT => SpawnError::NoFolder(folder),
            Step::Folder => SpawnError::Folder { folder, cause },
            Step::Program => SpawnError::Program { program: self.program.clone(), cause },
        }
    }
}

const NO_INPUT: &str = "/dev/null";

/// What a runner's launches have in common.
#[derive(Clone, Copy)]
pub(super) struct Spawner<'a> {
    pub(super) whereabouts: &'a Whereabouts,
    pub(super) ceilings: &'a Ceilings,
    /// Whether no job starts while the disk of its log is full.
    pub(super) needs_room: bool,
}

impl Spawner<'_> {
    /// It touches none of the job's files.
    pub(super) fn monitor(
        self,
        run: Invocation<'_>,
        cgroup: &Cgroup,
    ) -> Result<Monitor, SpawnError> {
        let Invocation { program, launch, .. } = run;
        let (confinement, unfit) =
            (&launch.confinement, |errno: Errno| SpawnError::Process(errno.into()));
        let mut cpus = CpuSet::new();
        for &cpu in &confinement.cpus {
            cpus.set(cpu).map_err(unfit)?;
        }
        let child = Child {
            words: Strings::new(&Vec::from_iter(run.words().iter().map(|it| [it.as_bytes()])))?,
            env: env_of(run, &self.whereabouts.mark(launch.attempt))?,
            folder: c_path(&program.folder)?,
            cgroup: cgroup.entrances(),
            oom_score: if matches!(confinement.memory, Memory::Booked(_)) { c"0" } else { c"1000" },
            limits: self.ceilings.limits(&program.inheritance),
            owner: launch.owner.map(Credentials::of).transpose().map_err(unfit)?,
        };
        let (output, error) = self.destinations(launch)?;
        Ok(Monitor {
            title: Title::new(
                CString::new(self.whereabouts.monitor_name())?,
                format!("monitor of job {}", launch.attempt.job()),
            ),
            child,
            input: c_path(launch.streams.input.as_deref().unwrap_or(NO_INPUT.as_ref()))?,
            output,
            error,
            umask: Mode::from_bits_truncate(self.ceilings.umask(&program.inheritance)),
            cpus: (!confinement.cpus.is_empty()).then_some(cpus),
        })
    }

    fn destinations(self, launch: &Launch) -> Result<(Destination, Option<Destination>), NulError> {
        let streams = &launch.streams;
        let chosen = |path: &Path| {
            let (appends, bytes_max, needs_room) = (streams.appends, None, false);
            let folders = path.ancestors().skip(1).map(c_path);
            let mut folders = folders.collect::<Result<Vec<_>, _>>()?;
            folders.reverse();
            c_path(path).map(|path| Destination { path, folders, appends, bytes_max, needs_room })
        };
        let output = match &streams.output {
            Some(path) => chosen(path)?,
            None => Destination {
                path: c_path(&launch.output)?,
                folders: Vec::new(),
                appends: true,
                bytes_max: launch.max_output,
                needs_room: self.needs_room,
            },
        };
        // Through one pipe, the two streams keep their order.
        let error = streams.error.as_deref().filter(|_| streams.error != streams.output);
        Ok((output, error.map(chosen).transpose()?))
    }
}

fn c_path(path: &Path) -> Result<CString, NulError> {
    CString::new(path.as_os_str().as_bytes())
}

fn env_of(run: Invocation<'_>, mark: &str) -> Result<Strings, NulError> {
    let inherited =
        if run.program.inherits_env { std::env::vars_os().collect() } else { Vec::new() };
    let mut env = BTreeMap::from_iter(inherited.iter().map(|(name, value)| (&**name, &**value)));
    env.extend(run.env().map(|(name, value)| (OsStr::new(name), OsStr::new(value))));
    env.insert(OsStr::new("PWD"), run.program.folder.as_os_str());
    env.insert(OsStr::new(MARK_VARIABLE), OsStr::new(mark));
    let entries = env.into_iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()]);
    Strings::new(&Vec::from_iter(entries))
}

//! Starting one job's process, and saying why that failed.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::sched::CpuSet;
use nix::unistd::{self, Gid, Pid, User};
use slotwise_formats::text::excerpt;

use super::Invocation;
use super::child::{Failures, Setup, Step, Strings};
use crate::{Owner, disk};

/// A message is stored for each task that fails, so it shows no more of a name than this.
const NAME_CHARS_MAX: usize = 300;

/// Why a job's process did not start.
#[derive(Debug, thiserror::Error)]
pub(super) enum SpawnError {
    #[error("its command or environment is unusable: {0}")]
    Unusable(#[from] std::ffi::NulError),
    #[error("no process can be made for it: {0}")]
    Fork(io::Error),
    #[error("its process cannot be given its user or its processors: {0}")]
    Process(io::Error),
    #[error("its output cannot be written in {folder}: {cause}")]
    Output { folder: String, cause: io::Error },
    #[error("its folder, {0}, does not exist")]
    NoFolder(String),
    #[error("it may not enter {folder}: {cause}")]
    Folder { folder: String, cause: io::Error },
    #[error("`{program}` cannot be run: {cause}")]
    Program { program: String, cause: io::Error },
}

impl SpawnError {
    /// Whether the machine lacked memory or processes, or the folder of logs is full or damaged.
    pub(super) fn is_blameless(&self) -> bool {
        match self {
            Self::Fork(_) => true,
            Self::Output { cause, .. } => {
                let damage =
                    [Errno::ENOENT, Errno::EROFS, Errno::EIO, Errno::ENFILE, Errno::ENOMEM];
                disk::lacks_room(cause)
                    || damage.iter().any(|&errno| cause.raw_os_error() == Some(errno as i32))
            }
            _ => false,
        }
    }
}

/// What a message about a child's failure names.
#[derive(Debug)]
pub(super) struct Names {
    program: String,
    folder: String,
    output_folder: String,
}

impl Names {
    pub(super) fn explain(&self, step: Step, errno: Errno) -> SpawnError {
        let (folder, cause) = (self.folder.clone(), io::Error::from(errno));
        match step {
            Step::Process => SpawnError::Process(cause),
            Step::Output => SpawnError::Output { folder: self.output_folder.clone(), cause },
            Step::Folder if errno == Errno::ENOENT => SpawnError::NoFolder(folder),
            Step::Folder => SpawnError::Folder { folder, cause },
            Step::Program => SpawnError::Program { program: self.program.clone(), cause },
        }
    }
}

/// Forks, and touches none of the job's files. The child may still report to `failures`.
pub(super) fn spawn(
    run: Invocation<'_>,
    needs_room: bool,
    failures: &Failures,
) -> Result<(Pid, Names), SpawnError> {
    let Invocation { program, launch, .. } = run;
    let (words, unfit) = (run.words(), |errno: Errno| SpawnError::Process(errno.into()));
    let shown = |path: &Path| excerpt(&path.to_string_lossy(), NAME_CHARS_MAX);
    let names = Names {
        program: excerpt(words.first().map_or("", String::as_str), NAME_CHARS_MAX),
        folder: shown(&program.folder),
        output_folder: shown(launch.output.parent().unwrap_or(&launch.output)),
    };
    let mut cpus = CpuSet::new();
    for &cpu in &launch.cpus {
        cpus.set(cpu).map_err(unfit)?;
    }
    let owner = launch.owner.map(|owner| groups_of(owner).map(|groups| (owner, groups)));
    let setup = Setup {
        words: Strings::new(words.into_iter().map(String::into_bytes))?,
        env: env_of(run)?,
        output: CString::new(launch.output.as_os_str().as_bytes())?,
        needs_room,
        folder: CString::new(program.folder.as_os_str().as_bytes())?,
        cpus: (!launch.cpus.is_empty()).then_some(cpus),
        owner: owner.transpose().map_err(unfit)?,
    };
    let child = setup.fork(failures).map_err(|errno| SpawnError::Fork(errno.into()))?;
    Ok((child, names))
}

fn env_of(run: Invocation<'_>) -> Result<Strings, SpawnError> {
    let inherited =
        if run.program.inherits_env { std::env::vars_os().collect() } else { Vec::new() };
    let mut env = BTreeMap::from_iter(inherited.iter().map(|(name, value)| (&**name, &**value)));
    env.extend(run.env().map(|(name, value)| (OsStr::new(name), OsStr::new(value))));
    env.insert(OsStr::new("PWD"), run.program.folder.as_os_str());
    let entries =
        env.into_iter().map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'='));
    Ok(Strings::new(entries)?)
}

/// The groups that the user is in now, which need not be those at submission.
fn groups_of(Owner { uid, gid }: Owner) -> nix::Result<Vec<Gid>> {
    let name = User::from_uid(uid.into())?.and_then(|user| CString::new(user.name).ok());
    name.map_or(Ok(vec![gid.into()]), |name| unistd::getgrouplist(&name, gid.into()))
}

//! The state folder, where a daemon and its clients meet.

mod claim;
mod error;
mod network;
mod reserve;
mod scratch;

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub(crate) use claim::Claim;
pub(crate) use error::FolderError;
use nix::libc::{O_DIRECTORY, O_NOFOLLOW};
use nix::unistd::geteuid;
pub(crate) use reserve::{Reserve, check_room};
pub(crate) use scratch::remove_scratch;
use slotwise_controller::Owner;
use slotwise_core::JobId;
use slotwise_engines::SocketPath;
use slotwise_formats::policy::Choice;
use slotwise_sandbox::{Digest, name_of_copy};

const SOCKET: &str = "slotwise.sock";
const SYSTEM_FOLDER: &str = "/var/lib/slotwise";

/// The layout of a state folder.
#[derive(Clone, Debug)]
pub struct StateFolder(PathBuf);

impl StateFolder {
    /// The folder at this path.
    pub fn at(path: &Path) -> io::Result<Self> {
        std::path::absolute(path).map(Self)
    }

    /// Where this user's own daemon keeps its state.
    pub fn own() -> Self {
        let base =
            std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|base| base.is_absolute());
        let base = base
            .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
            .filter(|_| !geteuid().is_root());
        Self(base.map_or_else(|| SYSTEM_FOLDER.into(), |base| base.join("slotwise")))
    }

    /// This user's own daemon's folder, or else that of the machine's if there is one.
    pub fn nearest() -> Self {
        [Self::own(), Self(SYSTEM_FOLDER.into())]
            .into_iter()
            .find(|folder| folder.0.join(SOCKET).exists())
            .unwrap_or_else(Self::own)
    }

    /// The folder itself.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The API's socket.
    pub fn socket(&self) -> io::Result<SocketPath> {
        SocketPath::new(&self.0, SOCKET)
    }

    /// The keeper's own folder.
    pub fn keeper(&self) -> PathBuf {
        self.0.join("keeper")
    }

    /// The database.
    pub fn database(&self) -> PathBuf {
        self.0.join("state.db")
    }

    pub(crate) fn components(&self) -> PathBuf {
        self.0.join("components")
    }

    /// The stored copy of the component or the script that a choice is pinned to.
    pub(crate) fn component(&self, choice: &Choice) -> Option<PathBuf> {
        let digest = Digest::parse(choice.path().and(choice.digest.as_ref())?)?;
        Some(self.components().join(name_of_copy(choice, &digest)))
    }

    pub(crate) fn captures(&self) -> PathBuf {
        self.0.join("captures")
    }

    pub(crate) fn logs(&self) -> PathBuf {
        self.0.join("logs")
    }

    pub(crate) fn log(&self, uid: u32, job: JobId) -> PathBuf {
        self.0.join(format!("logs/{uid}/{job}.out"))
    }

    pub(crate) fn reserve(&self) -> Reserve {
        Reserve::at(self.0.join("reserve"))
    }

    /// Makes each of its folders that is missing, and corrects the modes of the others.
    pub(crate) fn furnish(&self) -> Result<(), FolderError> {
        let folders =
            [(self.keeper(), 0o700), (self.captures(), 0o700), (self.components(), 0o755)];
        let made = folders.map(|(folder, mode)| provide(&folder, mode));
        self.furnish_logs().and(made.into_iter().collect())
    }

    /// Every user must be able to pass through it.
    pub(crate) fn furnish_logs(&self) -> Result<(), FolderError> {
        provide(&self.logs(), 0o711)
    }

    pub(crate) fn has_log_folder(&self, uid: u32) -> bool {
        self.logs().join(uid.to_string()).is_dir()
    }

    /// Gives a user a folder in which their jobs open their own output.
    pub(crate) fn make_log_folder(&self, Owner { uid, gid }: Owner) -> Result<(), FolderError> {
        self.furnish_logs()?;
        let folder = self.logs().join(uid.to_string());
        match DirBuilder::new().mode(0o700).create(&folder) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ if geteuid().is_root() => std::os::unix::fs::lchown(&folder, Some(uid), Some(gid)),
            _ => Ok(()),
        }
        .map_err(FolderError::unmade(&folder))
    }
}

/// Sees to it that there is a folder with this mode. A link to a folder will do, and what it points
/// to is left as it is.
fn provide(folder: &Path, mode: u32) -> Result<(), FolderError> {
    match fs::symlink_metadata(folder) {
        Ok(found) if found.is_dir() && found.mode() & 0o777 == mode => return Ok(()),
        Ok(found) if found.is_dir() => {}
        Ok(_) if folder.is_dir() => return Ok(()),
        Ok(_) => return Err(FolderError::NotAFolder(folder.into())),
        Err(_) => match DirBuilder::new().mode(mode).create(folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => made.map_err(FolderError::unmade(folder))?,
        },
    }
    let itself = OpenOptions::new().read(true).custom_flags(O_DIRECTORY | O_NOFOLLOW).open(folder);
    itself
        .and_then(|itself| itself.set_permissions(Permissions::from_mode(mode)))
        .map_err(FolderError::unmade(folder))
}

/// The mode for a copy of this file, which others may read only if they may read the file.
pub(crate) fn mode_of_copy(original: &Path) -> u32 {
    let is_public = fs::metadata(original).is_ok_and(|it| it.mode() & 0o004 != 0);
    if is_public { 0o644 } else { 0o600 }
}

/// Writes a file whole or not at all, and onto the disk.
pub(crate) fn write_durably(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    stream_durably(path, mode, |file| file.write_all(bytes))
}

/// As [`write_durably`], for what is too large to have in memory first.
pub(crate) fn stream_durably(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.with_file_name("");
    let file =
        tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(&folder)?;
    let mut writer = BufWriter::new(file.as_file());
    write(&mut writer)?;
    writer.into_inner()?.sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

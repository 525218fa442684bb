//! The state folder, where a daemon and its clients meet.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;
use slotwise_controller::Owner;
use slotwise_core::JobId;
use slotwise_engines::SocketPath;
use slotwise_sandbox::Digest;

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

    pub(crate) fn component(&self, digest: &Digest) -> PathBuf {
        self.components().join(format!("{digest}.wasm"))
    }

    pub(crate) fn captures(&self) -> PathBuf {
        self.0.join("captures")
    }

    pub(crate) fn log(&self, uid: u32, job: JobId) -> PathBuf {
        self.0.join(format!("logs/{uid}/{job}.out"))
    }

    /// Makes the folder if need be, and locks it for as long as the file stays open.
    pub(crate) fn lock(&self) -> io::Result<File> {
        if !self.0.exists() {
            fs::create_dir_all(&self.0)?;
            fs::set_permissions(
                &self.0,
                Permissions::from_mode(if geteuid().is_root() { 0o755 } else { 0o700 }),
            )?;
        }
        // Whoever can replace the state can have any command run as any user of the daemon.
        let metadata = fs::metadata(&self.0)?;
        if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o002 != 0 {
            return Err(io::Error::other(
                "it belongs to another user, or anyone can write to it; use a folder of the daemon's own",
            ));
        }
        let lock =
            OpenOptions::new().create(true).append(true).mode(0o600).open(self.0.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other(
                "another daemon is already using it; stop that one, or pass another --state",
            ),
            TryLockError::Error(error) => error,
        })?;
        Ok(lock)
    }

    pub(crate) fn furnish(&self) -> io::Result<()> {
        for (folder, mode) in [
            (self.keeper(), 0o700),
            (self.captures(), 0o700),
            (self.components(), 0o755),
            (self.0.join("logs"), 0o711),
        ] {
            fs::create_dir_all(&folder)?;
            fs::set_permissions(folder, Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    /// Gives a user a folder in which their jobs open their own output.
    pub(crate) fn make_log_folder(&self, Owner { uid, gid }: Owner) -> io::Result<()> {
        let folder = self.log(uid, JobId(0)).with_file_name("");
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        if geteuid().is_root() {
            std::os::unix::fs::lchown(folder, Some(uid), Some(gid))
        } else {
            Ok(())
        }
    }
}

/// Writes a file whole or not at all, and onto the disk.
pub(crate) fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.with_file_name("");
    let mut file =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(&folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

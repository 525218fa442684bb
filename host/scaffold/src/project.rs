//! A project's folder, and the files that slotwise keeps in it.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::{Language, build, embedded};

/// The folder, in a project, of all that slotwise writes and git ignores.
pub(crate) const GENERATED: &str = ".slotwise";

/// A folder with the source of one plugin.
pub struct Project {
    /// As the user named it, for messages.
    pub(crate) folder: PathBuf,
    /// The same, absolute, for tools that run elsewhere.
    pub(crate) root: PathBuf,
    language: Language,
}

impl Project {
    /// The project in a folder. Its files show which language it is in.
    pub fn open(folder: &Path) -> Result<Self> {
        let root = folder.canonicalize().map_err(Error::at(folder))?;
        let mut found =
            Language::ALL.into_iter().filter(|language| root.join(language.marker()).is_file());
        match (found.next(), found.next()) {
            (Some(language), None) => Ok(Self { folder: folder.into(), root, language }),
            (Some(first), Some(second)) => Err(Error::Ambiguous {
                folder: folder.into(),
                first: first.marker(),
                second: second.marker(),
            }),
            (None, _) => Err(Error::NotAProject(folder.into())),
        }
    }

    /// The file that holds its policy.
    pub fn source(&self) -> PathBuf {
        self.folder.join(self.language.source())
    }

    /// Compiles it into a component, unless it is a script. The compiler's messages go to standard error.
    pub fn build(&self) -> Result<Option<Vec<u8>>> {
        self.refresh()?;
        Ok(Some(match self.language {
            Language::Rust => build::rust::build(self)?,
            Language::Python => build::python::build(self)?,
            Language::JavaScript => build::js::build(self)?,
            Language::TypeScript => build::ts::build(self)?,
            Language::C => build::c::build(self)?,
            Language::Go => build::go::build(self)?,
            Language::Lua => return Ok(None),
        }))
    }

    /// Replaces `plugin.wasm` in one step, since a daemon may be watching it, and returns its path.
    pub fn install(&self, component: &[u8]) -> Result<PathBuf> {
        let path = self.folder.join("plugin.wasm");
        let replace = || {
            // A temporary file is private by default, but the daemon may be another user.
            let mut file = tempfile::Builder::new()
                .permissions(Permissions::from_mode(0o666))
                .tempfile_in(&self.root)?;
            file.write_all(component)?;
            file.as_file().sync_all()?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        replace().map_err(Error::at(&path))?;
        Ok(path)
    }

    /// Writes all of the generated folder that takes no toolchain.
    pub(crate) fn refresh(&self) -> Result {
        for (path, text) in embedded::WIT {
            write(&self.generated("wit").join(path), text)?;
        }
        match self.language {
            Language::Rust => build::rust::write_sdk(self),
            Language::C => build::c::write_bindings(self),
            Language::TypeScript => build::ts::write_config(self),
            Language::Go => build::go::write_bindings(self),
            Language::Python | Language::JavaScript | Language::Lua => Ok(()),
        }
    }

    pub(crate) fn generated(&self, path: &str) -> PathBuf {
        self.root.join(GENERATED).join(path)
    }

    /// A folder for one build's own files, so that two builds at once do not mix theirs.
    pub(crate) fn scratch(&self) -> Result<tempfile::TempDir> {
        let parent = self.generated("");
        tempfile::Builder::new().prefix("build-").tempdir_in(&parent).map_err(Error::at(&parent))
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(Error::at(path))
}

/// A file that is right already is left alone, or Cargo would compile it again.
pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result {
    if fs::read(path).is_ok_and(|present| present == contents.as_ref()) {
        return Ok(());
    }
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(Error::at(folder))?;
    }
    fs::write(path, contents).map_err(Error::at(path))
}

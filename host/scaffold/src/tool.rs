//! Finding and running the programs of a toolchain.

use std::env;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Project;
use crate::error::{Error, Result};

/// Absolute, because tools run in the project's folder and not in ours.
pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    let mut places = env::split_paths(&folders).map(|folder| folder.join(program));
    std::path::absolute(places.find(|place| place.is_file())?).ok()
}

/// A path as one word of a command that the user can paste.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

impl Project {
    /// A command that runs in the project. All that it prints is progress, and so not our output.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.root).stdin(Stdio::null());
        command.stdout(io::stderr()).stderr(Stdio::inherit());
        command
    }

    /// Runs a command to its end, and returns its output if that was piped.
    pub(crate) fn run(&self, command: &mut Command) -> Result<String> {
        let program = PathBuf::from(command.get_program());
        let output = command.output().map_err(Error::at(&program))?;
        if !output.status.success() {
            let tool = program.file_name().unwrap_or_default().to_string_lossy().into();
            return Err(Error::Failed { folder: self.folder.clone(), tool });
        }
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}

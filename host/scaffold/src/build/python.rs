//! Python: componentize-py snapshots an interpreter that has imported the policy.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Error, Result};
use crate::project::{read, write};
use crate::world::World;
use crate::{Project, tool};

pub(crate) const VERSION: &str = "0.25.1";
const PROGRAM: &str = "componentize-py";
const ENTRY_MODULE: &str = "_slotwise_entry";
const ENTRY: &str = include_str!("../../support/_slotwise_entry.py");

pub(crate) fn build(project: &Project) -> Result<Vec<u8>> {
    let scratch = project.scratch()?;
    let [world, stubs, entry, component] =
        ["world.wit", "python", "entry", "plugin.wasm"].map(|name| scratch.path().join(name));
    write(&world, World::of(project)?.text)?;

    let venv = project.root.join(".venv");
    let own = Some(venv.join("bin").join(PROGRAM)).filter(|program| program.is_file());
    let program = own.or_else(|| tool::on_path(PROGRAM)).ok_or_else(|| missing(project))?;
    let command = || {
        let mut command = project.command(&program);
        command.arg("--quiet").arg("--wit-path").arg(&world);
        // This is how it finds the packages that the policy imports.
        if venv.is_dir() {
            command.env("VIRTUAL_ENV", &venv);
        }
        command
    };

    // Only editors and type checkers read these, so they come first: they help to fix a failure.
    project.run(command().arg("bindings").arg(&stubs))?;
    let kept = project.generated("python");
    if kept.exists() {
        fs::remove_dir_all(&kept).map_err(Error::at(&kept))?;
    }
    fs::rename(&stubs, &kept).map_err(Error::at(&kept))?;

    write(&entry.join(ENTRY_MODULE).with_extension("py"), ENTRY)?;
    write(&entry.join("folders.json"), folders(project, &venv))?;
    let mut command = command();
    command.args(["componentize", ENTRY_MODULE, "--python-path", ".", "--python-path"]).arg(&entry);
    snapshot(project, command.arg("--output").arg(&component), &entry.join("error.txt"))?;
    read(&component)
}

/// The name by which the interpreter sees each folder, and its real name. componentize-py numbers
/// the folders of `--python-path`, and then those of installed packages.
fn folders(project: &Project, venv: &Path) -> String {
    let packages = site_packages(venv).unwrap_or_else(|| "<site-packages>".into());
    serde_json::json!([
        ["/0", project.root.to_string_lossy()],
        ["/2", packages.to_string_lossy()],
        ["/3", "<site-packages>"],
        ["/python", "<standard library>"],
        ["/world", "<bindings>"],
    ])
    .to_string()
}

fn site_packages(venv: &Path) -> Option<PathBuf> {
    let versions = fs::read_dir(venv.join("lib")).ok()?.flatten();
    versions.map(|version| version.path().join("site-packages")).find(|folder| folder.is_dir())
}

/// If the policy fails, componentize-py tells of that among its own frames. The entry module then
/// leaves the policy's traceback in `error_file`, and only that is shown.
fn snapshot(project: &Project, command: &mut Command, error_file: &Path) -> Result {
    let program = PathBuf::from(command.get_program());
    let output = command.stderr(Stdio::piped()).output().map_err(Error::at(&program))?;
    let folder = project.folder.clone();
    if let Ok(traceback) = fs::read_to_string(error_file) {
        return Err(Error::Exception { folder, traceback: traceback.trim_end().into() });
    }
    let _nowhere_to_say_so = io::stderr().write_all(&output.stderr);
    if !output.status.success() {
        return Err(Error::Failed { folder, tool: PROGRAM.into() });
    }
    Ok(())
}

fn missing(project: &Project) -> Error {
    let [venv, pip] =
        [".venv", ".venv/bin/pip"].map(|path| tool::quoted(&project.folder.join(path)));
    Error::Missing {
        what: PROGRAM,
        install: format!("python3 -m venv {venv} && {pip} install {PROGRAM}=={VERSION}"),
    }
}

//! Python: componentize-py snapshots an interpreter that has imported the policy.

use std::fs;

use crate::error::{Error, Result};
use crate::project::{read, write};
use crate::world::World;
use crate::{Project, tool};

pub(crate) const VERSION: &str = "0.25.1";
const PROGRAM: &str = "componentize-py";

pub(crate) fn build(project: &Project) -> Result<Vec<u8>> {
    let scratch = project.scratch()?;
    let [world, stubs, component] =
        ["world.wit", "python", "plugin.wasm"].map(|name| scratch.path().join(name));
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

    project.run(command().args(["componentize", "policy", "--output"]).arg(&component))?;
    read(&component)
}

fn missing(project: &Project) -> Error {
    let [venv, pip] =
        [".venv", ".venv/bin/pip"].map(|path| tool::quoted(&project.folder.join(path)));
    Error::Missing {
        what: PROGRAM,
        install: format!("python3 -m venv {venv} && {pip} install {PROGRAM}=={VERSION}"),
    }
}

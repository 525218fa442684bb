//! JavaScript: ComponentizeJS snapshots an engine that has imported the policy.

use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::project::{read, write};
use crate::world::World;
use crate::{Project, tool};

pub(crate) const VERSION: &str = "0.23.0";
const PACKAGE: &str = "@bytecodealliance/componentize-js";
const ENTRY: &str = include_str!("../../support/entry.js");
const SCRIPT: &str = include_str!("../../support/componentize.mjs");

pub(crate) fn build(project: &Project) -> Result<Vec<u8>> {
    let scratch = project.scratch()?;
    let [script, entry, wit, component] =
        ["componentize.mjs", "entry.js", "world.wit", "plugin.wasm"]
            .map(|name| scratch.path().join(name));
    let world = World::of(project)?;
    let exports = world.hooks().map(|hook| format!("export const {hook} = guard(\"{hook}\");\n"));
    write(&entry, ENTRY.to_owned() + &exports.collect::<String>())?;
    write(&script, SCRIPT)?;
    write(&wit, &world.text)?;

    let node = tool::on_path("node").ok_or_else(|| Error::Missing {
        what: "Node.js 20 or later",
        install: "sudo apt-get install nodejs npm".into(),
    })?;
    let package = package(project).ok_or_else(|| Error::Missing {
        what: "ComponentizeJS",
        install: format!(
            "npm install --prefix {} --save-dev --save-exact {PACKAGE}@{VERSION}",
            tool::quoted(&project.folder)
        ),
    })?;
    project.run(project.command(node).args([&script, &package, &entry, &wit, &component]))?;
    read(&component)
}

/// The package's folder: where Node would look, or else around its command on the `PATH`.
fn package(project: &Project) -> Option<PathBuf> {
    let mut near = project.root.ancestors().map(|folder| folder.join("node_modules").join(PACKAGE));
    near.find(|package| package.is_dir()).or_else(|| {
        let command = tool::on_path("componentize-js")?.canonicalize().ok()?;
        command.ancestors().find(|folder| folder.ends_with(PACKAGE)).map(PathBuf::from)
    })
}

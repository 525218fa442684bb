//! JavaScript: ComponentizeJS snapshots an engine that has imported the policy.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::project::{read, write};
use crate::world::World;
use crate::{Project, tool};

pub(crate) const COMPONENTIZE: Package = Package {
    name: "@bytecodealliance/componentize-js",
    version: "0.23.0",
    command: "componentize-js",
};
const ENTRY: &str = include_str!("../../support/entry.js");
const SCRIPT: &str = include_str!("../../support/componentize.mjs");
const PLACES: &str = include_str!("../../support/places.mjs");

pub(crate) fn build(project: &Project) -> Result<Vec<u8>> {
    let scratch = project.scratch()?;
    let world = World::of(project)?;
    let node = node()?;
    let [library] = packages(project, "ComponentizeJS", [COMPONENTIZE])?;
    componentize(project, &world, &node, &library, scratch.path(), "../../policy.js")
}

/// Builds the module `policy`, whose path is from the scratch folder.
pub(crate) fn componentize(
    project: &Project,
    world: &World,
    node: &Path,
    library: &Path,
    scratch: &Path,
    policy: &str,
) -> Result<Vec<u8>> {
    let import = format!("import * as policy from \"{policy}\";\n");
    let exports = world.hooks().map(|hook| format!("export const {hook} = guard(\"{hook}\");\n"));
    write(&scratch.join("entry.js"), import + ENTRY + &exports.collect::<String>())?;
    write(&scratch.join("places.mjs"), PLACES)?;
    write(&scratch.join("world.wit"), &world.text)?;
    let script = scratch.join("componentize.mjs");
    write(&script, SCRIPT)?;
    project.run(project.command(node).arg(script).arg(library))?;
    read(&scratch.join("plugin.wasm"))
}

pub(crate) fn node() -> Result<PathBuf> {
    tool::on_path("node").ok_or_else(|| Error::Missing {
        what: "Node.js 20 or later",
        install: "sudo apt-get install nodejs npm".into(),
    })
}

/// A tool from npm.
pub(crate) struct Package {
    pub(crate) name: &'static str,
    pub(crate) version: &'static str,
    pub(crate) command: &'static str,
}

impl Package {
    /// Its folder: where Node would look, or else around its command on the `PATH`.
    fn find(&self, project: &Project) -> Option<PathBuf> {
        let place = |folder: &Path| folder.join("node_modules").join(self.name);
        project.root.ancestors().map(place).find(|package| package.is_dir()).or_else(|| {
            let command = tool::on_path(self.command)?.canonicalize().ok()?;
            command.ancestors().find(|folder| folder.ends_with(self.name)).map(PathBuf::from)
        })
    }
}

/// The folder of each package, or else one command that installs all that are missing.
pub(crate) fn packages<const N: usize>(
    project: &Project,
    what: &'static str,
    wanted: [Package; N],
) -> Result<[PathBuf; N]> {
    let mut missing = String::new();
    let folders = wanted.map(|package| {
        package.find(project).unwrap_or_else(|| {
            missing += &format!(" {}@{}", package.name, package.version);
            PathBuf::new()
        })
    });
    if missing.is_empty() {
        return Ok(folders);
    }
    let folder = tool::quoted(&project.folder);
    let install = format!("npm install --prefix {folder} --save-dev --save-exact{missing}");
    Err(Error::Missing { what, install })
}

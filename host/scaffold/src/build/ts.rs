//! TypeScript: jco declares the interface, `tsc` checks the policy and emits JavaScript, and that
//! is built as any other.

use std::path::Path;

use super::js::{self, Package};
use crate::Project;
use crate::error::{Error, Result};
use crate::project::{GENERATED, write};
use crate::world::World;

pub(crate) const JCO: Package =
    Package { name: "@bytecodealliance/jco", version: "1.42.0", command: "jco" };
pub(crate) const TYPESCRIPT: Package =
    Package { name: "typescript", version: "7.0.2", command: "tsc" };
const SUPPORT: [(&str, &str); 2] = [
    ("ts/tsconfig.json", include_str!("../../support/tsconfig.json")),
    ("ts/globals.d.ts", include_str!("../../support/globals.d.ts")),
];
/// The project's own `tsconfig.json` cannot switch these off.
const FLAGS: [&str; 6] = ["--strict", "--noEmit", "false", "--sourceMap", "--rootDir", "."];

pub(crate) fn write_config(project: &Project) -> Result {
    for (path, text) in SUPPORT {
        write(&project.generated(path), text)?;
    }
    // This checks a hook even if its author gave it no type.
    let world = World::of(project)?;
    let mut checks = String::from("import * as policy from \"../../policy.ts\";\n");
    for key in world.resolve.worlds[world.id].exports.keys() {
        let interface = world.resolve.name_world_key(key);
        if let Some((name, _)) =
            interface.strip_prefix("slotwise:policy/").and_then(|rest| rest.split_once('@'))
        {
            checks += &format!("policy.{name} satisfies typeof import(\"{interface}\");\n");
        }
    }
    write(&project.generated("ts/exports.ts"), checks)
}

pub(crate) fn build(project: &Project) -> Result<Vec<u8>> {
    let scratch = project.scratch()?;
    let world = World::of(project)?;
    let node = js::node()?;
    let [library, jco, typescript] =
        js::packages(project, "TypeScript's toolchain", [js::COMPONENTIZE, JCO, TYPESCRIPT])?;

    let wit = scratch.path().join("world.wit");
    write(&wit, &world.text)?;
    let mut declare = project.command(&node);
    declare.arg(jco.join("dist/jco.js")).args(["guest-types", "--quiet"]).arg(wit);
    project.run(declare.arg("--out-dir").arg(project.generated("ts")))?;

    let has_own_config = project.root.join("tsconfig.json").is_file();
    let config = if has_own_config { ".".into() } else { Path::new(GENERATED).join("ts") };
    let mut compile = project.command(&node);
    compile.arg(typescript.join("bin/tsc")).args(FLAGS).arg("--project").arg(config);
    compile.arg("--outDir").arg(scratch.path().join("emitted"));
    project.run(&mut compile).map_err(|error| match error {
        Error::Failed { folder, .. } => Error::Failed { folder, tool: TYPESCRIPT.command.into() },
        other => other,
    })?;
    js::componentize(project, &world, &node, &library, scratch.path(), "./emitted/policy.js")
}

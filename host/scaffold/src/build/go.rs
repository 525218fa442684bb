//! Go: bindings are generated here, `go` makes a core module, and that is wrapped here.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use minijinja::context;
use slotwise_core::Hook;
use wit_bindgen_core::Files;
use wit_component::{ComponentEncoder, StringEncoding};

use super::go_adapter;
use crate::error::{Error, Result};
use crate::project::{read, write};
use crate::world::World;
use crate::{Project, create, tool};

/// The first Go 1.x with `go:wasmexport`.
pub(crate) const MINOR_VERSION_MIN: u32 = 24;
pub(crate) const INSTALL: &str = "micromamba create --yes --prefix ~/.local/go --channel conda-forge go-nocgo && export PATH=~/.local/go/bin:$PATH";
const SUPPORT: [(&str, &str); 6] = [
    // With it, an editor that checks for its own machine allows the host's functions to have no body.
    ("imports.s", ""),
    ("call.go", include_str!("../../support/go/call.go")),
    ("crash.go", include_str!("../../support/go/crash.go")),
    ("settings.go", include_str!("../../support/go/settings.go")),
    ("wit/wit.go", include_str!("../../support/go/wit.go")),
    ("internal/abi/abi.go", include_str!("../../support/go/abi.go")),
];
const PLUGIN: &str = include_str!("../../support/go/plugin.go.j2");
/// Applied in order to the generator's paths and code. Its packages get short names, and it leans on
/// our support instead of a module that would have to be downloaded.
const RENAMES: [(&str, &str); 11] = [
    ("witTypes \"go.bytecodealliance.org/pkg/wit/types\"", "\"slotwise/wit\""),
    ("witTypes.", "wit."),
    ("go.bytecodealliance.org/pkg/wit/runtime", "slotwise/internal/abi"),
    ("\"runtime\"", "runtime \"slotwise/internal/abi\""),
    ("wit_exports/wit_exports.go", "exports.go"),
    ("package wit_exports", "package slotwise"),
    ("wit_bindings.go", "bindings.go"),
    ("empty.s", "imports.s"),
    // These two are keywords of Go.
    ("slotwise_policy_select", "selection"),
    ("slotwise_policy_defer", "deferral"),
    ("slotwise_policy_", ""),
];

/// Writes the module `slotwise`, which the project's `go.mod` points to.
pub(crate) fn write_bindings(project: &Project) -> Result {
    let mut world = World::of(project)?;
    let folder = project.generated("go");
    let hooks: Vec<_> = world.hooks().map(Hook::name).collect();
    write(&folder.join("go.mod"), format!("module slotwise\n\ngo 1.{MINOR_VERSION_MIN}\n"))?;
    let plugin = create::environment().render_str(PLUGIN, context! { hooks });
    write(&folder.join("plugin.go"), plugin.map_err(Error::embedded)?)?;
    for (name, text) in SUPPORT {
        write(&folder.join(name), text)?;
    }

    let options = wit_bindgen_go::Opts {
        format: wit_bindgen_go::Format::False,
        pkg_name: Some("slotwise".into()),
        ..Default::default()
    };
    let mut files = Files::default();
    options.build().generate(&mut world.resolve, world.id, &mut files).map_err(|cause| {
        Error::BadWorld { path: project.folder.join("world.wit"), cause: format!("{cause:#}") }
    })?;
    for (name, contents) in files.iter() {
        let mut code = String::from_utf8_lossy(contents).into_owned();
        // The generator expects a package for each export. Here they are functions of plugin.go.
        for export in hooks.iter().chain(&["plugin"]) {
            let package = format!("export_slotwise_policy_{export}");
            code = code.replace(&format!("\"slotwise/{package}\""), "");
            code = code.replace(&format!("{package}."), export);
        }
        write(&folder.join(renamed(name)), renamed(&code))?;
    }
    Ok(())
}

fn renamed(text: &str) -> String {
    RENAMES.iter().fold(text.into(), |text, (old, new)| text.replace(old, new))
}

pub(crate) fn build(project: &Project) -> Result<Vec<u8>> {
    let scratch = project.scratch()?;
    let output = scratch.path().join("module.wasm");
    let mut command = project.command(find(project)?);
    command.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    command.args(["build", "-buildmode=c-shared", "-buildvcs=false", "-trimpath", "-o"]);
    project.run(command.arg(&output))?;

    let bad = |cause| Error::NoComponent { folder: project.folder.clone(), cause };
    let (world, mut module) = (World::of(project)?, read(&output)?);
    if !go_adapter::redirect_clock(&mut module) {
        return Err(bad("this Go does not read its clock through WASI 0.1; use Go 1.26".into()));
    }
    let encoding = StringEncoding::UTF8;
    wit_component::embed_component_metadata(&mut module, &world.resolve, world.id, encoding)
        .map_err(|cause| bad(format!("{cause:#}")))?;
    let encoder = ComponentEncoder::default().adapter(go_adapter::NAME, &go_adapter::module());
    super::componentize_with(encoder.map_err(Error::embedded)?, project, &module)
}

/// A `go` that is new enough.
fn find(project: &Project) -> Result<PathBuf> {
    let missing = || Error::Missing { what: "Go 1.24 or later", install: INSTALL.into() };
    let go = tool::on_path("go").ok_or_else(missing)?;
    if is_too_old(&version(project, &go)?) { Err(missing()) } else { Ok(go) }
}

fn version(project: &Project, go: &Path) -> Result<String> {
    let mut command = project.command(go);
    // Or a Go that is too old would try to download another.
    command.args(["env", "GOVERSION"]).env("GOTOOLCHAIN", "local");
    project.run(command.stdout(Stdio::piped()))
}

/// A version that cannot be read gets its chance.
fn is_too_old(version: &str) -> bool {
    let Some((_, rest)) = version.split_once("go1.") else { return false };
    let minor = rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    minor.parse().is_ok_and(|minor: u32| minor < MINOR_VERSION_MIN)
}

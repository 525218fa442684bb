//! Rust: Cargo makes a core module, which is wrapped here.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::project::{read, write};
use crate::{Project, embedded, tool};

const TARGET: &str = "wasm32-unknown-unknown";

/// The part of a line of Cargo's output that says what it built.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

/// The SDK finds the WIT by a relative path, so both sit as they do in slotwise's own tree.
pub(crate) fn write_sdk(project: &Project) -> Result {
    let sdk = project.generated("plugins/sdk");
    for (path, text) in embedded::SDK_SOURCES {
        write(&sdk.join("src").join(path), text)?;
    }
    write(&sdk.join("Cargo.toml"), embedded::sdk_manifest()?)
}

pub(crate) fn build(project: &Project) -> Result<Vec<u8>> {
    let messages = project.run(
        project
            .command(toolchain(project)?)
            .args(["build", "--lib", "--release", "--target", TARGET])
            // Stripping any more would take the names out of backtraces.
            .args(["--config", "profile.release.strip='debuginfo'"])
            .arg("--message-format=json-render-diagnostics")
            .stdout(Stdio::piped()),
    )?;
    let manifest = project.root.join("Cargo.toml");
    let module = messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .filter(|artifact| artifact.manifest_path == manifest)
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .ok_or_else(|| Error::NoModule(project.folder.join("Cargo.toml")))?;
    super::componentize(project, &read(&module)?)
}

/// Cargo, once its compiler is known to have the target.
fn toolchain(project: &Project) -> Result<PathBuf> {
    let rustc = env::var_os("RUSTC").map(PathBuf::from).or_else(|| tool::on_path("rustc"));
    let (Some(cargo), Some(rustc)) = (tool::on_path("cargo"), rustc) else {
        return Err(Error::Missing {
            what: "Rust",
            install: format!("curl -sSf https://sh.rustup.rs | sh -s -- --target {TARGET}"),
        });
    };
    let query = ["--print", "target-libdir", "--target", TARGET];
    let libraries = project.run(project.command(rustc).args(query).stdout(Stdio::piped()))?;
    if !Path::new(libraries.trim()).is_dir() {
        return Err(Error::Missing {
            what: "Rust's WebAssembly target",
            install: format!("rustup target add {TARGET}"),
        });
    }
    Ok(cargo)
}

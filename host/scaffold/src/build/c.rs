//! C: bindings are generated here, Clang makes a core module, and that is wrapped here.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use wit_bindgen_core::Files;

use crate::error::{Error, Result};
use crate::project::{GENERATED, read, write};
use crate::world::World;
use crate::{Project, tool};

const SUPPORT: [(&str, &str); 3] = [
    ("slotwise.h", include_str!("../../support/slotwise.h")),
    ("slotwise.c", include_str!("../../support/slotwise.c")),
    ("json.c", include_str!("../../support/json.c")),
];
const INSTALL: &str = "sudo apt-get install clang lld wasi-libc libclang-rt-dev-wasm32";
/// Flags of the project's own, one on each line. clangd reads the same file.
const FLAGS_FILE: &str = "compile_flags.txt";
/// With the stack first, one that overflows traps instead of running over the data.
const LINK_FLAGS: [&str; 3] =
    ["-mexec-model=reactor", "-Wl,--stack-first,-z,stack-size=1048576", "-lm"];

pub(crate) fn write_bindings(project: &Project) -> Result {
    let mut world = World::of(project)?;
    let folder = project.generated("c");
    let defines =
        world.hooks().map(|hook| format!("#define SLOTWISE_{}\n", hook.name().to_uppercase()));
    write(&folder.join("hooks.h"), defines.collect::<String>())?;
    for (name, text) in SUPPORT {
        write(&folder.join(name), text)?;
    }

    // `cluster_now` instead of `slotwise_policy_cluster_now`.
    let exposed = &world.resolve.worlds[world.id];
    let rename = exposed.imports.keys().chain(exposed.exports.keys()).filter_map(|key| {
        let full = world.resolve.name_world_key(key);
        let short = full.strip_prefix("slotwise:policy/")?.split('@').next()?;
        Some((full.clone(), if short == "types" { "slotwise" } else { short }.into()))
    });
    let options = wit_bindgen_c::Opts {
        rename: rename.collect(),
        rename_world: Some("wit".into()),
        ..Default::default()
    };
    let mut files = Files::default();
    options.build().generate(&mut world.resolve, world.id, &mut files).map_err(|cause| {
        Error::BadWorld { path: project.folder.join("world.wit"), cause: format!("{cause:#}") }
    })?;
    for (name, contents) in files.iter() {
        write(&folder.join(name), contents)?;
    }
    Ok(())
}

pub(crate) fn build(project: &Project) -> Result<Vec<u8>> {
    let scratch = project.scratch()?;
    let clang = Clang::find(project, scratch.path())?;
    let own_flags = match project.root.join(FLAGS_FILE) {
        path if path.exists() => String::from_utf8_lossy(&read(&path)?).into_owned(),
        _ => String::new(),
    };
    let own_flags: Vec<_> = own_flags.lines().map(str::trim).filter(|f| !f.is_empty()).collect();
    let generated = Path::new(GENERATED).join("c");
    let mut objects = vec![generated.join("wit_component_type.o")];
    for (folder, flags) in [(Path::new("."), own_flags.as_slice()), (&generated, &[])] {
        for source in sources(project, folder)? {
            let object = scratch.path().join(format!("{}.o", objects.len()));
            let mut compile = clang.command();
            compile.args(["-O2", "-c", "-I"]).arg(&generated).args(flags);
            project.run(compile.arg(source).arg("-o").arg(&object))?;
            objects.push(object);
        }
    }
    // Linking with -O would run any wasm-opt on the PATH, which drops the names of functions.
    let module = scratch.path().join("module.wasm");
    project.run(clang.command().args(objects).args(LINK_FLAGS).arg("-o").arg(&module))?;
    super::componentize(project, &read(&module)?)
}

/// The C files in one folder of the project, by their paths from its root.
fn sources(project: &Project, folder: &Path) -> Result<Vec<PathBuf>> {
    let place = project.root.join(folder);
    let mut sources = Vec::new();
    for entry in fs::read_dir(&place).map_err(Error::at(&place))? {
        let name = entry.map_err(Error::at(&place))?.file_name();
        if name.as_encoded_bytes().ends_with(b".c") && !name.as_encoded_bytes().starts_with(b".") {
            sources.push(folder.join(name));
        }
    }
    sources.sort();
    Ok(sources)
}

/// A Clang that is known to compile and link for WASI.
struct Clang<'a> {
    project: &'a Project,
    program: PathBuf,
}

impl<'a> Clang<'a> {
    /// Tries a whole program, since the linker and both libraries are packages of their own.
    fn find(project: &'a Project, scratch: &Path) -> Result<Self> {
        let missing = |what| Error::Missing { what, install: INSTALL.into() };
        let clang =
            Self { project, program: tool::on_path("clang").ok_or_else(|| missing("Clang"))? };
        let probe = scratch.join("probe.c");
        write(&probe, "#include <stdlib.h>\n")?;
        let mut command = clang.command();
        command.arg(&probe).args(LINK_FLAGS).arg("-o").arg(scratch.join("probe.wasm"));
        project
            .run(command.stderr(Stdio::null()))
            .map_err(|_| missing("Clang's linker or library for WebAssembly"))?;
        Ok(clang)
    }

    fn command(&self) -> Command {
        let mut command = self.project.command(&self.program);
        command.arg("--target=wasm32-wasi");
        command
    }
}

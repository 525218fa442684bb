//! Starting a project from the templates.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use minijinja::{Environment, UndefinedBehavior, Value, context};
use slotwise_core::Hook;

use crate::build::{go, js, python, ts};
use crate::embedded::TEMPLATES;
use crate::error::{Error, Result};
use crate::project::write;
use crate::{Language, Project, world};

/// The host's limit.
const NAME_BYTES_MAX: usize = 64;
/// A crate with one of these names would clash with one that it depends on.
const RESERVED_NAMES: [&str; 6] = ["alloc", "core", "serde", "slotwise-sdk", "std", "test"];

/// A name that the host, Cargo and npm all accept, as close to the folder's own as can be.
pub fn name_for(folder: &Path) -> String {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let own = folder.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words = own.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    name.truncate(NAME_BYTES_MAX);
    if !is_valid(&name) {
        name.insert_str(0, if name.is_empty() { "policy" } else { "policy-" });
        name.truncate(NAME_BYTES_MAX);
    }
    name
}

fn is_valid(name: &str) -> bool {
    name.len() <= NAME_BYTES_MAX
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        && !RESERVED_NAMES.contains(&name.replace('_', "-").as_str())
}

/// Writes a working plugin for these hooks into a folder that is new or empty.
pub fn create(folder: &Path, name: &str, language: Language, hooks: &[Hook]) -> Result<Project> {
    if !is_valid(name) {
        return Err(Error::BadName(name.into()));
    }
    match fs::read_dir(folder).map(|mut entries| entries.next().is_none()) {
        Ok(false) => return Err(Error::NotEmpty(folder.into())),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(Error::at(folder)(error)),
        _ => {}
    }
    let hooks = Hook::ALL.into_iter().filter(|hook| hooks.contains(hook)).map(Hook::name);
    let values = context! {
        name,
        hooks => hooks.collect::<Vec<_>>(),
        language => language.name(),
        source => language.source(),
        plugin => if language == Language::Lua { language.source() } else { "plugin.wasm" },
        go_install => go::INSTALL,
        go_version => format!("1.{}", go::MINOR_VERSION_MIN),
        wit_version => world::version()?,
        componentize_py => python::VERSION,
        componentize_js => js::COMPONENTIZE.version,
        jco => ts::JCO.version,
        typescript => ts::TYPESCRIPT.version,
    };
    for (path, text) in render(language, &values)? {
        write(&folder.join(path), text)?;
    }
    let project = Project::open(folder)?;
    project.refresh()?;
    Ok(project)
}

pub(crate) fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_trim_blocks(true);
    // TypeScript's templates include JavaScript's.
    environment.set_loader(|name| {
        Ok(TEMPLATES.iter().find(|(path, _)| *path == name).map(|(_, text)| (*text).into()))
    });
    environment
}

/// The language's templates and the common ones. One that renders to nothing makes no file.
fn render(language: Language, values: &Value) -> Result<Vec<(&'static str, String)>> {
    let environment = environment();
    let mut files = Vec::new();
    for (path, template) in TEMPLATES {
        let Some((group, path)) = path.trim_end_matches(".j2").split_once('/') else { continue };
        if ["common", language.name()].contains(&group) {
            let text = environment.render_str(template, values).map_err(Error::embedded)?;
            // Under its real name, it would apply to the templates themselves.
            let path = if path == "gitignore" { ".gitignore" } else { path };
            if !text.trim().is_empty() {
                files.push((path, format!("{}\n", text.trim())));
            }
        }
    }
    Ok(files)
}

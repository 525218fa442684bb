//! A project's `world.wit`, which says what hooks it has. Rust says that in its macro instead.

use slotwise_core::Hook;
use wit_bindgen_core::wit_parser::{Resolve, WorldId, WorldItem};

use crate::Project;
use crate::embedded::WIT;
use crate::error::{Error, Result};
use crate::project::read;

const PACKAGE_PREFIX: &str = "package slotwise:policy@";

/// A project's world, with the policy package that it draws on.
pub(crate) struct World {
    /// Both as one WIT document, which is all that ComponentizeJS can read.
    pub(crate) text: String,
    pub(crate) resolve: Resolve,
    pub(crate) id: WorldId,
}

impl World {
    pub(crate) fn of(project: &Project) -> Result<Self> {
        let path = project.folder.join("world.wit");
        let own = String::from_utf8_lossy(&read(&path)?).into_owned();
        let (version, interfaces) = package()?;
        // Each 1.x has all of those before it, so it can go by the name that the project knows.
        let version = named_version(&own).unwrap_or(version);
        // The project's text comes first, so that an error's line number is the file's own.
        let text = format!("{own}\n{PACKAGE_PREFIX}{version} {{\n{interfaces}\n}}\n");
        let bad = |cause| Error::BadWorld { path: path.clone(), cause };
        let mut resolve = Resolve::default();
        let package = resolve.push_str("world.wit", &text);
        let id = package.and_then(|package| resolve.select_world(&[package], None));
        let id = id.map_err(|error| bad(resolve.render_error(&error)))?;
        let world = Self { text, resolve, id };
        if world.hooks().next().is_none() {
            return Err(bad(format!(
                "exports no hook; add one, as in `export slotwise:policy/order@{version};`"
            )));
        }
        Ok(world)
    }

    pub(crate) fn hooks(&self) -> impl Iterator<Item = Hook> {
        self.resolve.worlds[self.id].exports.values().filter_map(|item| match item {
            WorldItem::Interface { id, .. } => {
                Hook::named(self.resolve.interfaces[*id].name.as_deref()?)
            }
            _ => None,
        })
    }
}

/// The version in a world's `include`, if this slotwise's package can stand in for it.
fn named_version(world: &str) -> Option<&str> {
    let (version, _) = world.split_once("include slotwise:policy/base@")?.1.split_once(';')?;
    Some(version.trim()).filter(|version| version.starts_with("1."))
}

/// The version of the policy package.
pub(crate) fn version() -> Result<&'static str> {
    package().map(|(version, _)| version)
}

/// The policy package's version, and all that follows its declaration.
fn package() -> Result<(&'static str, &'static str)> {
    WIT.iter()
        .find_map(|(_, text)| text.split_once(PACKAGE_PREFIX)?.1.split_once(';'))
        .ok_or_else(|| Error::embedded("the WIT declares no package"))
}

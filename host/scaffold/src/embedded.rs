//! The WIT, the SDK and the templates, as the binary carries them: each a path and its text.

use toml::Table;

use crate::error::{Error, Result};

include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

const WORKSPACE_MANIFEST: &str = include_str!("../../../Cargo.toml");
const SDK_MANIFEST: &str = include_str!("../../../plugins/sdk/Cargo.toml");

/// The SDK's manifest with all that it inherits written out, so that it needs no workspace.
pub(crate) fn sdk_manifest() -> Result<String> {
    let root: Table = WORKSPACE_MANIFEST.parse().map_err(Error::embedded)?;
    let mut manifest: Table = SDK_MANIFEST.parse().map_err(Error::embedded)?;
    manifest.retain(|section, _| ["package", "dependencies"].contains(&section));
    for (section, entries) in &mut manifest {
        for (key, value) in entries.as_table_mut().into_iter().flatten() {
            if value.get("workspace").is_some() {
                let inherited = root["workspace"].get(section).and_then(|table| table.get(key));
                *value = inherited.cloned().ok_or_else(|| {
                    Error::embedded(format_args!("the workspace has no {section}.{key}"))
                })?;
            }
        }
    }
    toml::to_string(&manifest).map_err(Error::embedded)
}

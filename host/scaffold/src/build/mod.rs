//! From source to a component, in each language.

pub(crate) mod c;
pub(crate) mod go;
mod go_adapter;
pub(crate) mod js;
pub(crate) mod python;
pub(crate) mod rust;
pub(crate) mod ts;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::ComponentEncoder;

use crate::Project;
use crate::error::{Error, Result};

/// Wraps a core module. C and Go speak WASI 0.1, which the adapter turns into the host's 0.2;
/// of the adapter, only what the module calls is kept.
fn componentize(project: &Project, module: &[u8]) -> Result<Vec<u8>> {
    componentize_with(ComponentEncoder::default(), project, module)
}

/// The same, with an encoder that has other adapters too.
fn componentize_with(
    encoder: ComponentEncoder,
    project: &Project,
    module: &[u8],
) -> Result<Vec<u8>> {
    let encode = || {
        encoder
            .validate(true)
            .module(module)?
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()
    };
    encode().map_err(|cause| Error::NoComponent {
        folder: project.folder.clone(),
        cause: format!("{cause:#}"),
    })
}

//! Policies that are scripts, which the bundled component `lua` runs.
//!
//! That component is an ordinary plugin. It takes the script as a setting, and once it has one, it
//! describes the script in place of itself. Its one import of its own tells where the script is, since
//! nothing can be asked of an instance that was stopped.

use serde::Serialize;
use serde_json::{Value, json};
use slotwise_formats::policy::{Choice, ScriptLanguage};
use wasmtime::StoreContextMut;
use wasmtime::component::Linker;

use crate::host::Host;
use crate::{Digest, LoadError};

/// The interface by which the interpreter says, every so often, which line it runs.
pub(crate) const PROGRESS: &str = "slotwise:script/progress";

/// The largest script.
pub(crate) const SCRIPT_BYTES_MAX: usize = 1 << 20;

#[derive(Serialize)]
pub(crate) struct Script {
    language: ScriptLanguage,
    /// For its errors, and its name unless it gives one. Empty for a `job-submit` with no script.
    file: String,
    text: String,
}

impl Script {
    pub(crate) fn new(
        language: ScriptLanguage,
        choice: &Choice,
        bytes: &[u8],
    ) -> Result<Self, LoadError> {
        match bytes {
            _ if bytes.len() > SCRIPT_BYTES_MAX => return Err(LoadError::ScriptTooLarge),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err(LoadError::ScriptInUtf16),
            [0 | 0x1b, ..] => return Err(LoadError::ScriptNotText),
            _ => {}
        }
        // Older scripts have comments in Latin-1, which Lua passes over.
        let text = String::from_utf8_lossy(bytes).into_owned();
        Ok(Self { language, file: own_name(choice), text })
    }

    /// What the interpreter's `configure` takes. With no settings, it only learns of the script.
    pub(crate) fn with_settings(&self, settings: Option<Value>) -> String {
        json!({ "script": self, "settings": settings }).to_string()
    }
}

/// The name for a copy of the file that a choice names, among copies of any others. A script's
/// copy still tells the script's own name.
pub fn name_of_copy(choice: &Choice, digest: &Digest) -> String {
    match choice.script_language() {
        Some(_) => format!("{digest}.{}", own_name(choice)),
        None => format!("{digest}.wasm"),
    }
}

/// The name of a script's file, or of the one that it is a copy of.
fn own_name(choice: &Choice) -> String {
    let name =
        choice.path().and_then(|path| path.file_name()).unwrap_or_default().to_string_lossy();
    match name.split_once('.') {
        Some((digest, own)) if own.contains('.') && Digest::parse(digest).is_some() => own.into(),
        _ => name.into(),
    }
}

pub(crate) fn link_progress(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let at = |mut store: StoreContextMut<'_, Host>, place: (String, u32)| {
        store.data_mut().last_line = Some(place);
        Ok(())
    };
    linker.instance(PROGRESS)?.func_wrap("at", at)
}

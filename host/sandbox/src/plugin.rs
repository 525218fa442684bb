//! From bytes to a compiled component that is known to speak the interface.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};
use slotwise_core::{Failure, Hook};
use slotwise_formats::policy::Choice;
use slotwise_formats::text::{excerpt, suggest};
use wasmtime::Engine;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{ComponentExportIndex, HasSelf, InstancePre, Linker};

use crate::bindings::{Everything, PACKAGE, VERSION};
use crate::bundled::INTERPRETER;
use crate::code::{Code, compile_here};
use crate::compiler::{self, CompileError};
use crate::description::Description;
use crate::host::Host;
use crate::script::{SCRIPT_BYTES_MAX, Script};
use crate::{BUNDLED, Sandbox, guest, script, wasi};

/// The largest plugin. One that embeds Python takes about 20 MB.
pub(crate) const PLUGIN_BYTES_MAX: u64 = 128 << 20;

/// Why a plugin cannot be used.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum LoadError {
    #[error("the sandbox cannot start: {0}")]
    Sandbox(String),
    #[error("no bundled plugin has this name; {0}")]
    NotBundled(String),
    #[error("cannot be read: {0}")]
    Unreadable(std::io::Error),
    #[error("is larger than {} MiB, the limit for a plugin", PLUGIN_BYTES_MAX >> 20)]
    TooLarge,
    #[error(
        "has the digest {found}, but is pinned to {pinned}; restore the file or change `digest`"
    )]
    WrongDigest { found: Digest, pinned: String },
    #[error(
        "is precompiled native code, which would run unchecked; expected the .wasm component that it was made from"
    )]
    Precompiled,
    #[error("is not WebAssembly; expected a built component, or a script whose name ends in .lua")]
    NotWebAssembly,
    #[error("is larger than {} MiB, the limit for a script", SCRIPT_BYTES_MAX >> 20)]
    ScriptTooLarge,
    #[error("is in UTF-16; save it as UTF-8")]
    ScriptInUtf16,
    #[error("is not text; expected the source of a Lua script")]
    ScriptNotText,
    /// The interpreter's own words, with the file and the line.
    #[error("{0}")]
    BadScript(String),
    #[error("has no function for this hook, only for {0}")]
    HookNotInScript(String),
    #[error(
        "is a core WebAssembly module; expected a component, which `wasm-tools component new` makes from it"
    )]
    CoreModule,
    #[error("is not a valid component, or not all of one: {0}")]
    Invalid(String),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(
        "was built for {PACKAGE}@{0}; expected a version compatible with {VERSION}, so build it again against this host's WIT"
    )]
    WrongVersion(String),
    #[error("imports `{0}`; expected only {PACKAGE} and WASI 0.2")]
    ForeignImport(String),
    #[error("does not fit {PACKAGE}@{VERSION}: {0}")]
    Mismatch(String),
    #[error("exports {found}; expected {PACKAGE}/{wanted}@{VERSION}")]
    MissingExport { wanted: &'static str, found: String },
    #[error("cannot start: it {0}")]
    Failed(Failure),
    #[error("describes itself wrongly: {0}")]
    BadDescription(String),
    #[error("refuses its settings: {0}")]
    BadSettings(String),
    #[error("{0}")]
    Misplaced(&'static str),
    #[error("{0}")]
    Queues(Box<dyn std::error::Error + Send + Sync>),
    #[error("{hook} policy `{plugin}`: {cause}")]
    Chosen { hook: Hook, plugin: String, cause: Box<LoadError> },
}

impl LoadError {
    /// The error, with the choice that led to it.
    pub fn of(self, hook: Hook, choice: &Choice) -> Self {
        Self::Chosen { hook, plugin: excerpt(&choice.source(), 300), cause: Box::new(self) }
    }
}

/// The SHA-256 of a plugin's file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Digest(String);

impl Digest {
    /// The digest of these bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// Fails if the choice is pinned to another digest.
    pub fn check_pin(&self, choice: &Choice) -> Result<(), LoadError> {
        match choice.digest.as_ref().filter(|pinned| Self::parse(pinned).as_ref() != Some(self)) {
            Some(pinned) => {
                Err(LoadError::WrongDigest { found: self.clone(), pinned: excerpt(pinned, 80) })
            }
            None => Ok(()),
        }
    }

    /// The digest that `text` spells, with or without `sha256:`.
    pub fn parse(text: &str) -> Option<Self> {
        let bytes = hex::decode(text.trim().trim_start_matches("sha256:")).ok()?;
        (bytes.len() == 32).then(|| Self(hex::encode(bytes)))
    }
}

/// As `sha256sum` prints it.
impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A compiled component, of which any number of instances can be made.
pub struct Plugin {
    pub(crate) sandbox: Sandbox,
    pub(crate) prepared: InstancePre<Host>,
    digest: Digest,
    description: Description,
    pub(crate) scripted: Option<Scripted>,
}

/// What a plugin that is a script has besides.
pub(crate) struct Scripted {
    script: Script,
    /// The interpreter exports every hook. These are the ones that the script has.
    hooks: Vec<String>,
    /// While it is in use, the next script needs no compiling.
    _interpreter: Arc<Plugin>,
}

impl Plugin {
    /// Loads the bytes of the component or the script that a choice names.
    pub fn load_chosen(
        sandbox: &Sandbox,
        choice: &Choice,
        bytes: &[u8],
    ) -> Result<Arc<Self>, LoadError> {
        #[derive(Deserialize)]
        struct Hooks {
            hooks: Vec<String>,
        }

        let Some(language) = choice.script_language() else { return Self::load(sandbox, bytes) };
        let (script, interpreter) =
            (Script::new(language, choice, bytes)?, Self::load(sandbox, INTERPRETER)?);
        let described = match guest::describe_script(&interpreter, &script, None) {
            // It may have a setting that it cannot do without.
            Err(LoadError::BadScript(_)) if !choice.settings.is_empty() => {
                guest::describe_script(&interpreter, &script, Some(choice.settings.clone().into()))
            }
            described => described,
        }?;
        let Hooks { hooks } = serde_json::from_str(&described)
            .map_err(|error| LoadError::BadDescription(excerpt(&error.to_string(), 200)))?;
        Ok(Arc::new(Self {
            sandbox: sandbox.clone(),
            prepared: interpreter.prepared.clone(),
            digest: Digest::of(if choice.path().is_some() { bytes } else { INTERPRETER }),
            description: Description::parse(&described).map_err(LoadError::BadDescription)?,
            scripted: Some(Scripted { script, hooks, _interpreter: interpreter }),
        }))
    }

    /// Compiles a component, or takes its code from the cache, and asks it to describe itself.
    ///
    /// If the sandbox still has a plugin of the same bytes in use, that one is returned.
    pub fn load(sandbox: &Sandbox, bytes: &[u8]) -> Result<Arc<Self>, LoadError> {
        check_form(bytes)?;
        let digest = Digest::of(bytes);
        if let Some(in_use) = sandbox.recall(&digest) {
            return Ok(in_use);
        }
        let cached = sandbox.cache.as_ref().and_then(|cache| cache.get(&digest));
        let code = match cached.and_then(|code| Code::load(sandbox, &code).ok()) {
            Some(code) => code,
            None => {
                let code = compile(sandbox, bytes)?;
                if let Some(cache) = &sandbox.cache {
                    cache.put(&digest, &code);
                }
                Code::load(sandbox, &code)?
            }
        };
        let plugin = Arc::new(Self::of(sandbox, &code, digest)?);
        sandbox.remember(&plugin);
        Ok(plugin)
    }

    pub(crate) fn of(sandbox: &Sandbox, code: &Code, digest: Digest) -> Result<Self, LoadError> {
        let prepared = link(&sandbox.engine, code)?;
        let description = Description { name: "plugin".into(), ..Description::default() };
        let mut plugin =
            Self { sandbox: sandbox.clone(), prepared, digest, description, scripted: None };
        plugin.description =
            Description::parse(&guest::describe(&plugin)?).map_err(LoadError::BadDescription)?;
        Ok(plugin)
    }

    /// The sandbox that it was loaded in.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// The digest of its file.
    pub fn digest(&self) -> &Digest {
        &self.digest
    }

    /// What it says about itself.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The interfaces that it imports.
    pub fn imports(&self) -> Vec<String> {
        self.prepared
            .component()
            .component_type()
            .imports(&self.sandbox.engine)
            .filter(|(_, import)| !matches!(import.ty, ComponentItem::Module(_)))
            .map(|(name, _)| excerpt(name, 100))
            .collect()
    }

    /// The hooks that it exports.
    pub fn hooks(&self) -> impl Iterator<Item = Hook> + '_ {
        Hook::ALL.into_iter().filter(|hook| self.interface(hook.name()).is_some())
    }

    fn interface(&self, interface: &str) -> Option<ComponentExportIndex> {
        if let Some(Scripted { hooks, .. }) = &self.scripted
            && interface != "plugin"
            && !hooks.iter().any(|hook| hook == interface)
        {
            return None;
        }
        self.prepared.component().get_export_index(None, format!("{PACKAGE}/{interface}@{VERSION}"))
    }

    pub(crate) fn function(
        &self,
        interface: &'static str,
        function: &str,
    ) -> Result<ComponentExportIndex, LoadError> {
        let component = self.prepared.component();
        let Some(exported) = self.interface(interface) else {
            if let Some(Scripted { hooks, .. }) = &self.scripted {
                return Err(LoadError::HookNotInScript(excerpt(&hooks.join(", "), 200)));
            }
            let component_type = component.component_type();
            let exports = component_type.exports(&self.sandbox.engine).map(|(name, _)| name);
            let mut found = Vec::from_iter(exports);
            // Their order in the file depends on the toolchain.
            found.sort_unstable();
            let found = found.join(", ");
            let found = if found.is_empty() { "nothing".into() } else { excerpt(&found, 400) };
            return Err(LoadError::MissingExport { wanted: interface, found });
        };
        let missing =
            || LoadError::Mismatch(format!("its `{interface}` has no function `{function}`"));
        component.get_export_index(Some(&exported), function).ok_or_else(missing)
    }

    /// Fails unless an instance starts with `chosen` laid over its defaults.
    pub fn try_settings(&self, chosen: &Map<String, Value>) -> Result<(), LoadError> {
        guest::try_settings(self, &self.settings(chosen)?)
    }

    /// The defaults with `chosen` laid over them, as `configure` receives them.
    pub(crate) fn settings(&self, chosen: &Map<String, Value>) -> Result<String, LoadError> {
        let defaults = &self.description.settings;
        let mut settings = defaults.clone();
        for (key, value) in chosen {
            let name = excerpt(key, 60);
            let unknown = || {
                format!(
                    "unknown setting `{name}`; {}",
                    suggest(key, defaults.keys().map(String::as_str))
                )
            };
            let default = defaults.get(key).ok_or_else(|| LoadError::BadSettings(unknown()))?;
            if !default.is_null()
                && !value.is_null()
                && std::mem::discriminant(default) != std::mem::discriminant(value)
            {
                let [value, default] =
                    [value, default].map(|value| excerpt(&value.to_string(), 60));
                return Err(LoadError::BadSettings(format!(
                    "`{name}` is {value}; expected a value like its default, {default}"
                )));
            }
            settings.insert(key.clone(), value.clone());
        }
        Ok(match &self.scripted {
            Some(Scripted { script, .. }) => script.with_settings(Some(settings.into())),
            None => Value::Object(settings).to_string(),
        })
    }
}

/// Looks only at the size and the first bytes.
fn check_form(bytes: &[u8]) -> Result<(), LoadError> {
    match bytes {
        _ if bytes.len() as u64 > PLUGIN_BYTES_MAX => Err(LoadError::TooLarge),
        [0x7f, b'E', b'L', b'F', ..] => Err(LoadError::Precompiled),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Err(LoadError::CoreModule),
        [0, b'a', b's', b'm', ..] => Ok(()),
        _ => Err(LoadError::NotWebAssembly),
    }
}

fn compile(sandbox: &Sandbox, bytes: &[u8]) -> Result<Vec<u8>, LoadError> {
    let is_bundled = bytes == INTERPRETER || BUNDLED.iter().any(|&(_, bundled)| bundled == bytes);
    if !compiler::has_children() || is_bundled {
        return compile_here(sandbox, bytes);
    }
    Ok(compiler::compile(sandbox, bytes)?)
}

pub(crate) fn summary(error: &wasmtime::Error) -> String {
    excerpt(&format!("{error:#}").replace('\n', " "), 600)
}

/// The part of a version that compatible versions share, by the component model's rule.
fn compatibility(version: &str) -> Vec<&str> {
    version.split('.').take(if version.starts_with("0.") { 2 } else { 1 }).collect()
}

fn link(engine: &Engine, code: &Code) -> Result<InstancePre<Host>, LoadError> {
    let Code { component, libraries } = code;
    let interface = component.component_type();
    let is_ours = |name: &str| name.split_once('/').is_some_and(|(package, _)| package == PACKAGE);
    for (name, _) in
        interface.imports(engine).chain(interface.exports(engine)).filter(|(name, _)| is_ours(name))
    {
        let version = name.split_once('@').map_or("(no version)", |(_, version)| version);
        if compatibility(version) != compatibility(VERSION) {
            return Err(LoadError::WrongVersion(excerpt(version, 40)));
        }
    }
    let (mut linker, mismatch) =
        (Linker::new(engine), |error| LoadError::Mismatch(summary(&error)));
    Everything::add_to_linker::<Host, HasSelf<Host>>(&mut linker, |host| host).map_err(mismatch)?;
    for (name, import) in interface.imports(engine).filter(|(name, _)| !is_ours(name)) {
        match import.ty {
            ComponentItem::ComponentInstance(imported) if name.starts_with("wasi:") => {
                wasi::link(&mut linker, engine, name, &imported).map_err(mismatch)?;
            }
            ComponentItem::ComponentInstance(_) if name == script::PROGRESS => {
                script::link_progress(&mut linker).map_err(mismatch)?;
            }
            ComponentItem::Type(_) => {}
            ComponentItem::Module(_) if libraries.iter().any(|(library, _)| library == name) => {}
            _ => return Err(LoadError::ForeignImport(excerpt(name, 100))),
        }
    }
    for (name, library) in libraries {
        linker.root().module(name, library).map_err(mismatch)?;
    }
    linker.instantiate_pre(component).map_err(mismatch)
}

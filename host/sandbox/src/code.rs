//! A plugin's native code: making it, and loading it.
//!
//! The code is that of the component and then that of each of its [libraries], each after its length.

use wasmtime::Module;
use wasmtime::component::Component;

use crate::libraries::{self, Split};
use crate::plugin::summary;
use crate::{Digest, LoadError, Sandbox};

/// Code that is ready to be linked.
pub(crate) struct Code {
    pub(crate) component: Component,
    /// By the name under which the component imports each.
    pub(crate) libraries: Vec<(String, Module)>,
}

/// Nothing bounds the time or the memory that this takes.
pub(crate) fn compile_here(sandbox: &Sandbox, plugin: &[u8]) -> Result<Vec<u8>, LoadError> {
    // If a part is invalid, the error should tell of the file as its author knows it.
    let parts = match libraries::split(plugin).and_then(|split| compile_parts(sandbox, &split)) {
        Some(parts) => parts,
        None => {
            let whole = sandbox.engine.precompile_component(plugin);
            vec![whole.map_err(|error| LoadError::Invalid(summary(&error)))?]
        }
    };
    let mut code = Vec::new();
    for part in parts {
        code.extend(part.len().to_le_bytes());
        code.extend(part);
    }
    Ok(code)
}

fn compile_parts(sandbox: &Sandbox, split: &Split<'_>) -> Option<Vec<Vec<u8>>> {
    let mut parts = vec![sandbox.engine.precompile_component(&split.component).ok()?];
    for library in &split.libraries {
        parts.push(compile_library(sandbox, library)?);
    }
    Some(parts)
}

fn compile_library(sandbox: &Sandbox, library: &[u8]) -> Option<Vec<u8>> {
    let (cache, digest) = (sandbox.cache.as_ref(), Digest::of(library));
    cache.and_then(|cache| cache.get(&digest)).or_else(|| {
        let code = sandbox.engine.precompile_module(library).ok()?;
        if let Some(cache) = cache {
            cache.put(&digest, &code);
        }
        Some(code)
    })
}

impl Code {
    /// `code` must be what [`compile_here`] returned, in whichever process.
    #[expect(unsafe_code, reason = "wasmtime cannot check native code")]
    pub(crate) fn load(sandbox: &Sandbox, mut code: &[u8]) -> Result<Self, LoadError> {
        let refused = |error| LoadError::Sandbox(summary(&error));
        let part = take_part(&mut code)?;
        // SAFETY: wasmtime made the code. It came through a pipe from a process of this program, or
        // with a checksum from a folder that only this user can write to. Wasmtime itself refuses code
        // of another version or for other settings.
        let component =
            unsafe { Component::deserialize(&sandbox.engine, part) }.map_err(refused)?;
        let mut libraries = Vec::new();
        while !code.is_empty() {
            let part = take_part(&mut code)?;
            // SAFETY: it came with the component's code.
            let library = unsafe { Module::deserialize(&sandbox.engine, part) }.map_err(refused)?;
            libraries.push((libraries::import_name(libraries.len()), library));
        }
        Ok(Self { component, libraries })
    }
}

fn take_part<'a>(code: &mut &'a [u8]) -> Result<&'a [u8], LoadError> {
    let parts = code
        .split_first_chunk()
        .and_then(|(length, rest)| rest.split_at_checked(usize::from_le_bytes(*length)));
    let (part, rest) =
        parts.ok_or_else(|| LoadError::Sandbox("compiled code is cut short".into()))?;
    *code = rest;
    Ok(part)
}

//! Taking the shared libraries out of a component, so that each is compiled once for all plugins.
//!
//! Nearly all the code of a Python plugin is its interpreter, which no edit changes. The rest of the
//! component imports each library where it used to define it, so no index changes.

use std::ops::Range;

use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{
    ComponentImportSection, ComponentSection, ComponentSectionId, ComponentTypeRef,
    CoreTypeSection, EntityType, ModuleType,
};
use wasmparser::{BinaryReader, ExternalKind, Parser, Payload};

/// A smaller library is compiled in less time than is worth an entry in the cache.
const LIBRARY_BYTES_MIN: usize = 64 << 10;
/// Any further libraries stay in the component.
const LIBRARIES_MAX: usize = 16;
const HEADER_BYTES: usize = 8;

/// A component in parts. None of them has been validated.
pub(crate) struct Split<'a> {
    /// It imports each library by its [`import_name`].
    pub(crate) component: Vec<u8>,
    pub(crate) libraries: Vec<&'a [u8]>,
}

pub(crate) fn import_name(library: usize) -> String {
    format!("slotwise-library{library}")
}

/// `None` if the component has no library, or is of a kind that must stay whole.
pub(crate) fn split(whole: &[u8]) -> Option<Split<'_>> {
    let (header, sections) = whole.split_at_checked(HEADER_BYTES)?;
    let mut split = Split { component: header.to_vec(), libraries: Vec::new() };
    let mut reader = BinaryReader::new(sections, 0);
    while !reader.eof() {
        let (id, contents, place) = section(&mut reader).ok()?;
        // The libraries' types would change the indices of these.
        if id == ComponentSectionId::CoreType as u8 {
            return None;
        }
        let index = split.libraries.len();
        if id == ComponentSectionId::CoreModule as u8
            && index < LIBRARIES_MAX
            && contents.len() >= LIBRARY_BYTES_MIN
            && is_library(contents)
            && let Some(module_type) = type_of(contents)
        {
            let (mut types, mut imports) = (CoreTypeSection::new(), ComponentImportSection::new());
            types.ty().module(&module_type);
            imports.import(import_name(index).as_str(), ComponentTypeRef::Module(index as u32));
            types.append_to_component(&mut split.component);
            imports.append_to_component(&mut split.component);
            split.libraries.push(contents);
        } else {
            split.component.extend(&sections[place]);
        }
    }
    Some(split).filter(|split| !split.libraries.is_empty())
}

/// The next section's id and contents, and where all of it is.
fn section<'a>(reader: &mut BinaryReader<'a>) -> wasmparser::Result<(u8, &'a [u8], Range<usize>)> {
    let (start, id) = (reader.current_position(), reader.read_u8()?);
    let length = reader.read_var_u32()?;
    let contents = reader.read_bytes(length as usize)?;
    Ok((id, contents, start..reader.current_position()))
}

/// By the convention for dynamic linking, a library starts with this section.
fn is_library(module: &[u8]) -> bool {
    let first = Parser::new(0).parse_all(module).nth(1);
    matches!(first, Some(Ok(Payload::CustomSection(section))) if section.name() == "dylink.0")
}

/// What a module imports and exports. `None` if it exports a memory, a table or a tag, since those
/// of a library belong to the program that links it.
fn type_of(module: &[u8]) -> Option<ModuleType> {
    let (mut module_type, mut convert) = (ModuleType::new(), RoundtripReencoder);
    let (mut functions, mut globals) = (Vec::new(), Vec::new());
    for payload in Parser::new(0).parse_all(module) {
        match payload.ok()? {
            Payload::TypeSection(types) => {
                for function in types.into_iter_err_on_gc_types() {
                    module_type.ty().func_type(&convert.func_type(function.ok()?).ok()?);
                }
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    let import = import.ok()?;
                    let entity = convert.entity_type(import.ty).ok()?;
                    match entity {
                        EntityType::Function(_) => functions.push(entity),
                        EntityType::Global(_) => globals.push(entity),
                        _ => {}
                    }
                    module_type.import(import.module, import.name, entity);
                }
            }
            Payload::FunctionSection(defined) => {
                for function in defined {
                    functions.push(EntityType::Function(function.ok()?));
                }
            }
            Payload::GlobalSection(defined) => {
                for global in defined {
                    globals.push(convert.global_type(global.ok()?.ty).ok()?.into());
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export.ok()?;
                    let entities = match export.kind {
                        ExternalKind::Func => &functions,
                        ExternalKind::Global => &globals,
                        _ => return None,
                    };
                    module_type.export(export.name, *entities.get(export.index as usize)?);
                }
            }
            _ => {}
        }
    }
    Some(module_type)
}

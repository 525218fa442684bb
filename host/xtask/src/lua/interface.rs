//! Every function of the WIT as an import or an export in C, so that Lua cannot lag behind it.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use wit_bindgen_core::wit_parser::abi::{AbiVariant, WasmType};
use wit_bindgen_core::wit_parser::{Function, InterfaceId, Resolve, WorldId, WorldItem};

use super::types::{Member, Number, Types};

/// All that the interpreter needs of WASI.
const RANDOM: &str =
    "package wasi:random@0.2.0; interface random { get-random-u64: func() -> u64; }";
/// How it tells the host which line it runs.
const PROGRESS: &str =
    "package slotwise:script; interface progress { at: func(file: string, line: u32); }";
/// The functions whose numbers are all indexes into a list.
const OF_INDEXES: [&str; 2] = ["next-startable", "job-nodes"];

/// A world with every hook.
pub(super) struct Interface {
    pub(super) resolve: Resolve,
    pub(super) world: WorldId,
}

impl Interface {
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let mut resolve = Resolve::default();
        let (package, _) = resolve.push_dir(folder)?;
        resolve.push_str("random.wit", RANDOM)?;
        resolve.push_str("progress.wit", PROGRESS)?;
        let mut text = String::from("package slotwise:lua; world lua {\n");
        for world in resolve.packages[package].worlds.keys() {
            writeln!(text, "include {};", resolve.id_of_name(package, world))?;
        }
        text += "import wasi:random/random@0.2.0; import slotwise:script/progress; }";
        let own = resolve.push_str("lua.wit", &text)?;
        let world = resolve.select_world(&[own], None)?;
        Ok(Self { resolve, world })
    }

    /// All that `interface.h` declares, but for the modules.
    pub(super) fn to_c(&self) -> Result<String> {
        let world = &self.resolve.worlds[self.world];
        let (mut types, mut code) = (Types::new(&self.resolve), String::new());
        for (list, items) in [("imports", &world.imports), ("exports", &world.exports)] {
            let mut addresses = String::new();
            for item in items.values() {
                let &WorldItem::Interface { id, .. } = item else { continue };
                for function in self.resolve.interfaces[id].functions.values() {
                    let binding = Binding::new(&self.resolve, id, function);
                    code += &match list {
                        "imports" => binding.import(&mut types)?,
                        _ => binding.export(&mut types)?,
                    };
                    write!(addresses, "&{}, ", binding.symbol)?;
                }
            }
            writeln!(code, "const Function *const {list}[] = {{{addresses}NULL}};")?;
        }
        Ok(format!("#include \"interface.h\"\n{}{code}", types.to_c()))
    }
}

struct Binding<'a> {
    resolve: &'a Resolve,
    interface: InterfaceId,
    function: &'a Function,
    /// The name of its `Function` in C.
    symbol: String,
}

impl<'a> Binding<'a> {
    fn new(resolve: &'a Resolve, interface: InterfaceId, function: &'a Function) -> Self {
        let short = resolve.interfaces[interface].name.as_deref().unwrap_or_default();
        let symbol = format!("{short}_{}", function.name).replace('-', "_");
        Self { resolve, interface, function, symbol }
    }

    fn import(&self, types: &mut Types<'_>) -> Result<String> {
        let (symbol, name) = (&self.symbol, &self.function.name);
        let module = self.resolve.id_of(self.interface).unwrap_or_default();
        let (parameters, result) = self.signature(AbiVariant::GuestImport)?;
        let declared = list(&parameters, |_, ty| ty.name.into(), "void");
        let passed = list(&parameters, |index, ty| format!("slots[{index}].{}", ty.slot), "");
        let kept = result.map(|ty| format!("slots[0].{} = ", ty.slot)).unwrap_or_default();
        Ok(format!(
            "__attribute__((import_module(\"{module}\"), import_name(\"{name}\")))
{} import_{symbol}({declared});
static void call_{symbol}(Slot *slots) {{ {kept}import_{symbol}({passed}); }}
{}",
            result.map_or("void", |ty| ty.name),
            self.table(types, &format!("call_{symbol}"))?,
        ))
    }

    fn export(&self, types: &mut Types<'_>) -> Result<String> {
        let (symbol, interface) = (&self.symbol, &self.resolve.interfaces[self.interface]);
        ensure!(
            interface.functions.len() == 1 || interface.name.as_deref() == Some("plugin"),
            "the bridge to Lua takes a hook for one function, but `{symbol}` is not alone"
        );
        let module = self.resolve.id_of(self.interface).unwrap_or_default();
        let name = format!("{module}#{}", self.function.name);
        let (parameters, _) = self.signature(AbiVariant::GuestExport)?;
        let declared = list(&parameters, |index, ty| format!("{} a{index}", ty.name), "void");
        let kept =
            list(&parameters, |index, ty| format!("slots[{index}].{} = a{index}", ty.slot), "");
        Ok(format!(
            "{}__attribute__((export_name(\"{name}\"))) void *export_{symbol}({declared}) {{
    Slot slots[SLOTS_MAX] = {{0}};
    {kept};
    return serve(&{symbol}, slots);
}}
__attribute__((export_name(\"cabi_post_{name}\"))) void after_{symbol}(void *result) {{
    (void)result;
    finish_serving();
}}\n",
            self.table(types, "NULL")?,
        ))
    }

    fn table(&self, types: &mut Types<'_>, call: &str) -> Result<String> {
        let Function { name, params, result, .. } = self.function;
        let number =
            if OF_INDEXES.contains(&name.as_str()) { Number::Index } else { Number::Plain };
        let parameters = params.iter().map(|it| Member { name: &it.name, ty: Some(it.ty) });
        Ok(format!(
            "const Function {} = {{\"{}\", \"{}\", {}, {}, {call}}};\n",
            self.symbol,
            self.resolve.interfaces[self.interface].name.as_deref().unwrap_or_default(),
            name.replace('-', "_"),
            types.fields("RECORD", &Vec::from_iter(parameters), number)?,
            types.of(*result, number)?,
        ))
    }

    fn signature(&self, variant: AbiVariant) -> Result<(Vec<Core>, Option<Core>)> {
        let signature = self.resolve.wasm_signature(variant, self.function);
        ensure!(
            !signature.indirect_params && (signature.retptr || variant == AbiVariant::GuestImport),
            "the bridge to Lua cannot pass the arguments or the result of `{}`",
            self.symbol
        );
        let parameters = signature.params.iter().map(Core::of).collect::<Result<_>>()?;
        Ok((parameters, signature.results.first().map(Core::of).transpose()?))
    }
}

/// A core type in C, and its field of a `Slot`.
#[derive(Clone, Copy)]
struct Core {
    name: &'static str,
    slot: &'static str,
}

impl Core {
    fn of(ty: &WasmType) -> Result<Self> {
        let (name, slot) = match ty {
            WasmType::I32 | WasmType::Pointer | WasmType::Length => ("int32_t", "i32"),
            WasmType::I64 | WasmType::PointerOrI64 => ("int64_t", "i64"),
            WasmType::F64 => ("double", "f64"),
            WasmType::F32 => bail!("the bridge to Lua cannot convert an f32"),
        };
        Ok(Self { name, slot })
    }
}

fn list(types: &[Core], write: impl Fn(usize, Core) -> String, if_empty: &str) -> String {
    let items = Vec::from_iter(types.iter().enumerate().map(|(index, &ty)| write(index, ty)));
    if items.is_empty() { if_empty.into() } else { items.join(", ") }
}

//! A tiny module that is linked to every Go plugin, to hold its clock and to let it trap.
//!
//! Go's runtime cannot use the host's clock. It dies if the monotonic clock reads 0, as it does before
//! the first cycle. And its collector and scheduler read the time whenever they like, even in
//! `cabi_realloc` and after a call has returned, where a component may not call its host. So the
//! runtime reads a variable instead, which `support/go/call.go` sets as each hook begins.

use wasm_encoder::ValType::{I32, I64};
use wasm_encoder::{
    CodeSection, ConstExpr, ExportKind, ExportSection, Function, FunctionSection, GlobalSection,
    GlobalType, ImportSection, MemArg, MemoryType, Module, TypeSection,
};

/// It is as long as WASI's name, so that an import can be renamed in place.
pub(super) const NAME: &str = "slotwise_guest_adapter";
/// An entry of the import section: two names, each after its length, and the kind "function".
const CLOCK_IMPORT: &[u8] = b"\x16wasi_snapshot_preview1\x0eclock_time_get\x00";

/// Makes a core module take its clock from the adapter, and says whether it imports one.
pub(super) fn redirect_clock(module: &mut [u8]) -> bool {
    let entries = module.windows(CLOCK_IMPORT.len()).enumerate();
    let places: Vec<_> =
        entries.filter(|(_, entry)| *entry == CLOCK_IMPORT).map(|(at, _)| at).collect();
    for place in &places {
        module[place + 1..][..NAME.len()].copy_from_slice(NAME.as_bytes());
    }
    !places.is_empty()
}

pub(super) fn module() -> Vec<u8> {
    let [mut get, mut set, mut trap] = [(); 3].map(|()| Function::new([]));
    // It adds the clock's id, which is 0 for the wall clock and 1 for the monotonic one.
    get.instructions().local_get(2).global_get(0).local_get(0).i64_extend_i32_u().i64_add();
    get.instructions().i64_store(MemArg { offset: 0, align: 3, memory_index: 0 }).i32_const(0);
    set.instructions().local_get(0).global_set(0);
    trap.instructions().unreachable();
    let table: [(_, &[_], &[_], _); 3] = [
        ("clock_time_get", &[I32, I64, I32], &[I32], get),
        ("set_clock", &[I64], &[], set),
        ("trap", &[], &[], trap),
    ];

    let (mut types, mut functions) = (TypeSection::new(), FunctionSection::new());
    let (mut exports, mut code) = (ExportSection::new(), CodeSection::new());
    for (index, (name, parameters, results, mut body)) in (0..).zip(table) {
        body.instructions().end();
        types.ty().function(parameters.iter().copied(), results.iter().copied());
        functions.function(index);
        exports.export(name, ExportKind::Func, index);
        code.function(&body);
    }
    let (mut imports, mut globals) = (ImportSection::new(), GlobalSection::new());
    let memory = MemoryType {
        minimum: 0,
        maximum: None,
        memory64: false,
        shared: false,
        page_size_log2: None,
    };
    imports.import("env", "memory", memory);
    let nanoseconds = GlobalType { val_type: I64, mutable: true, shared: false };
    globals.global(nanoseconds, &ConstExpr::i64_const(0));

    let mut module = Module::new();
    module.section(&types).section(&imports).section(&functions);
    module.section(&globals).section(&exports).section(&code);
    module.finish()
}

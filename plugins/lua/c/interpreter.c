// Lua's own sources as one unit, set up to be deterministic and to need no operating system.

#define LUA_CORE
#define LUA_LIB
#define LUA_COMPAT_5_3
#define LUA_USE_JUMPTABLE 0
#define ltable_c
#define lvm_c

#include <lprefix.h>

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include "unwind.h"

#define LUAI_THROW(L, c) (unwind_throw(), __builtin_trap())
#define LUAI_TRY(L, c, a) unwind_try(f, L, ud);
#define luai_jmpbuf int
#define l_signalT int

#define luai_makeseed(L) 0
#define l_randomizePivot() (~0u)
// The runtime replaces each function that would use these.
#define time(ignored) ((time_t)0)
#define lua_writestring(text, length) ((void)(text), (void)(length))
#define lua_writeline() ((void)0)

#include "interpreter.h"
#include "progress.h"
#include <lstate.h>

// Lua hashes a table or a function by its address, which depends on all that the instance has ever
// done, and `pairs` would show that. So each object has a serial number before it, to be hashed.
typedef struct {
    _Alignas(8) uint32_t serial;
} Prefix;

static uint32_t serials;
extern char __heap_base;

static unsigned serial_of(const void *pointer) {
    const char *object = pointer;
    if (object < &__heap_base) return (uintptr_t)pointer;
    if (((const GCObject *)pointer)->tt == LUA_VTHREAD) object -= LUA_EXTRASPACE;
    return ((const Prefix *)object - 1)->serial;
}

#pragma push_macro("point2uint")
#undef point2uint
#define point2uint(pointer) serial_of((const void *)(pointer))
#include <ltable.c>
#pragma pop_macro("point2uint")

#include <lapi.c>
#include <lauxlib.c>
#include <lcode.c>
#include <lctype.c>
#include <ldebug.c>
#include <ldo.c>
#include <ldump.c>
#include <lfunc.c>
#include <lgc.c>
#include <llex.c>
#include <lmem.c>
#include <lobject.c>
#include <lopcodes.c>
#include <lparser.c>
#include <lstate.c>
#include <lstring.c>
#include <ltm.c>
#include <lundump.c>
#include <lzio.c>

// Whatever runs for long jumps or makes tail calls, so those are the steps of `progress.h`.
#define step() (progress_is_due(1) ? (savepc(ci), progress_report(L)) : (void)0)
#undef GETARG_Bx
#undef GETARG_sJ
#define GETARG_Bx(i) (step(), getarg(i, POS_Bx, SIZE_Bx))
#define GETARG_sJ(i) (step(), getarg(i, POS_sJ, SIZE_sJ) - OFFSET_sJ)
#define luaD_pretailcall(...) (step(), luaD_pretailcall(__VA_ARGS__))
#include <lvm.c>

#define luaL_loadfilex(L, name, mode) ((void)(name), (void)(mode), LUA_ERRFILE)
#include <lbaselib.c>
#include <lcorolib.c>
#include <ldblib.c>
#include <lmathlib.c>
#include <loslib.c>
#include <ltablib.c>
#include <lutf8lib.c>

// One pattern can take for ever to match. Each attempt makes such a check.
#undef l_unlikely
#define l_unlikely(x) (progress_is_due(1) ? progress_report(NULL) : (void)0, luai_unlikely(x))
#include <lstrlib.c>

// For a new block, Lua passes the type of what it will hold in place of the old size.
static void *allocate(void *unused, void *block, size_t old_size, size_t size) {
    (void)unused;
    Prefix *prefix = block ? (Prefix *)block - 1 : NULL;
    if (size == 0) {
        free(prefix);
        return NULL;
    }
    // The host stops a script at its limit. No `pcall` may catch what is beyond even that.
    if (size > SIZE_MAX / 2 || !(prefix = realloc(prefix, sizeof *prefix + size))) abort();
    if (!block && old_size >= LUA_TTABLE && old_size <= LUA_TTHREAD) prefix->serial = serials++;
    return prefix + 1;
}

void interpreter_restart_serials(void) { serials = 0; }

// The C library knows no zone but UTC. The runtime adds the site's.
static int open_os(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"date", os_date}, {"time", os_time}, {"difftime", os_difftime}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}

static int open_debug(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"getinfo", db_getinfo}, {"traceback", db_traceback}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}

lua_State *interpreter_new(void) {
    static const luaL_Reg libraries[] = {
        {"_G", luaopen_base},       {"coroutine", luaopen_coroutine},
        {"debug", open_debug},      {"math", luaopen_math},
        {"os", open_os},            {"string", luaopen_string},
        {"table", luaopen_table},   {"utf8", luaopen_utf8},
    };
    lua_State *L = lua_newstate(allocate, NULL);
    // Nearly all that a call makes is garbage once it returns.
    lua_gc(L, LUA_GCGEN, 0, 0);
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        luaL_requiref(L, libraries[i].name, libraries[i].func, 1);
        lua_pop(L, 1);
    }
    return L;
}

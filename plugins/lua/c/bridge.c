// Calls from the host into the runtime, which is in Lua, and from Lua to the host.
#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

#include "arena.h"
#include "interpreter.h"
#include "progress.h"
#include "slots.h"
#include "symbols.h"
#include "values.h"

// What converting the most deeply nested value, and refusing it, may push.
#define STACK_ROOM 64
// A call to the host may take far longer than a step of Lua.
#define STEPS_PER_IMPORT 256

// The bottom of its stack has the two functions that the module `main` returns.
static lua_State *state;
enum { SERVE = 1, EXPLAIN_ERROR };

// The export that the host is calling.
static const Function *serving;

static bool is_of(const Function *function, const char *interface) {
    return !strcmp(function->interface, interface);
}

// The host would end these calls too, but it could not name the script's line.
static void check_is_available(lua_State *L, const Function *import) {
    if (is_of(import, "board") && !is_of(serving, "place")) {
        luaL_error(L, "`board.%s` works only within `policy.place`", import->name);
    }
    if (is_of(import, "vacancy") && !is_of(serving, "select")) {
        luaL_error(L, "`vacancy.%s` works only within `policy.select`", import->name);
    }
    if (is_of(serving, "plugin") && import != &notes_log && !is_of(import, "random")) {
        luaL_error(L, "`%s.%s` works only within a hook, not while the script loads",
                   import->interface, import->name);
    }
}

// Its upvalues are the import, and the words for its arguments in an error.
static int call_import(lua_State *L) {
    const Function *import = lua_touserdata(L, lua_upvalueindex(1));
    const Place all = {NULL, lua_tostring(L, lua_upvalueindex(2)), 0};
    const Type *parameters = import->parameters;
    check_is_available(L, import);
    if (progress_is_due(STEPS_PER_IMPORT)) progress_report(L);
    if (lua_gettop(L) > (int)parameters->count) {
        luaL_error(L, "%s takes %d arguments, not %d", all.key, (int)parameters->count, lua_gettop(L));
    }
    luaL_checkstack(L, STACK_ROOM, NULL);
    lua_settop(L, parameters->count);
    void *mark = arena_mark();
    char *arguments = arena_allocate(parameters->size);
    for (uint32_t i = 0; i < parameters->count; i++) {
        const Member *parameter = &parameters->members[i];
        lua_pushvalue(L, i + 1);
        lower(L, parameter->type, arguments + parameter->offset, &(Place){&all, parameter->key, 0});
    }
    char *result = slots_call(import, arguments);
    if (result) lift(L, import->result, result);
    arena_release(mark);
    return result != NULL;
}

// Pushes a table with a table of functions for each interface, and the list of the hooks.
static void push_host(lua_State *L) {
    lua_newtable(L);
    for (const Function *const *import = imports; *import; import++) {
        luaL_getsubtable(L, -1, (*import)->interface);
        lua_pushlightuserdata(L, (void *)*import);
        lua_pushfstring(L, "`%s.%s`", (*import)->interface, (*import)->name);
        lua_pushcclosure(L, call_import, 2);
        lua_setfield(L, -2, (*import)->name);
        lua_pop(L, 1);
    }
    luaL_getsubtable(L, -1, "hooks");
    for (const Function *const *export = exports; *export; export++) {
        if (is_of(*export, "plugin")) continue;
        lua_pushstring(L, (*export)->interface);
        lua_rawseti(L, -2, lua_rawlen(L, -2) + 1);
    }
    lua_pop(L, 1);
}

// Runs a module of the runtime unless it has run, and returns what it did. A module is passed this
// function. The upvalue is the table of those results.
static int import_module(lua_State *L) {
    const char *name = luaL_checkstring(L, 1);
    if (lua_getfield(L, lua_upvalueindex(1), name) != LUA_TNIL) return 1;
    const Module *module = modules;
    while (module->name && strcmp(module->name, name)) module++;
    if (!module->name) return luaL_error(L, "the runtime has no module `%s`", name);
    if (luaL_loadbuffer(L, module->text, strlen(module->text), "=runtime")) return lua_error(L);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushcclosure(L, import_module, 1);
    lua_call(L, 1, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, lua_upvalueindex(1), name);
    return 1;
}

static lua_State *start(void) {
    lua_State *L = interpreter_new();
    lua_newtable(L);
    push_host(L);
    lua_setfield(L, -2, "host");
    lua_pushcclosure(L, import_module, 1);
    lua_pushliteral(L, "main");
    lua_call(L, 1, 1);
    lua_getfield(L, 1, "serve");
    lua_getfield(L, 1, "explain_error");
    lua_remove(L, 1);
    return L;
}

// Takes the runtime's `serve`, the export's arguments, and the memory for its result.
static int answer(lua_State *L) {
    const char *arguments = lua_touserdata(L, 2);
    char *result = lua_touserdata(L, 3);
    const Type *parameters = serving->parameters, *type = serving->result;
    luaL_checkstack(L, STACK_ROOM, NULL);
    interpreter_restart_serials();
    symbols_begin_call();
    progress_begin_call(L);
    lua_settop(L, 1);
    lua_pushstring(L, is_of(serving, "plugin") ? serving->name : serving->interface);
    for (uint32_t i = 0; i < parameters->count; i++) {
        lift(L, parameters->members[i].type, arguments + parameters->members[i].offset);
    }
    lua_call(L, 1 + parameters->count, 1);
    if (type->kind == RESULT) {
        result += type->members[0].offset;
        type = type->members[0].type;
    }
    const Place place = {NULL, lua_pushfstring(L, "the answer of `policy.%s`", serving->interface), 0};
    lua_insert(L, -2);
    if (type) lower(L, type, result, &place);
    return 0;
}

void *serve(const Function *function, Slot *slots) {
    serving = function;
    if (!state) state = start();
    char *arguments = arena_allocate(function->parameters->size);
    char *result = arena_allocate(function->result->size);
    slots_copy(function->parameters, arguments, slots, FROM_SLOTS);
    lua_pushcfunction(state, answer);
    lua_pushvalue(state, SERVE);
    lua_pushlightuserdata(state, arguments);
    lua_pushlightuserdata(state, result);
    if (lua_pcall(state, 3, 0, EXPLAIN_ERROR) != LUA_OK) {
        if (function->result->kind != RESULT || !lua_isstring(state, -1)) abort();
        *result = 1;
        *(Slice *)(result + function->result->members[1].offset) = lower_text(state);
        lua_pop(state, 1);
    }
    return result;
}

void finish_serving(void) { arena_release(NULL); }

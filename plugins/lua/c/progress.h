// Tells the host, every so often, which line of the script runs. The host names that line if the
// time runs out. Lua's own hooks would slow every instruction.
#pragma once

#include <lua.h>

// How many more steps there are until the next report.
extern int progress_steps;

// So that each call does the same work, whatever came before it.
void progress_begin_call(lua_State *main);
// For a thread that is not known, pass NULL.
void progress_report(lua_State *L);

#define progress_is_due(steps) __builtin_expect((progress_steps -= (steps)) < 0, 0)

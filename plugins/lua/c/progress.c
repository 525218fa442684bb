#include "progress.h"

#include "interface.h"

#define STEPS_PER_REPORT 4096
// The runtime's functions are never nested deeper, but for JSON.
#define LEVELS_MAX 20

int progress_steps = STEPS_PER_REPORT;
static lua_State *main_thread;

void progress_begin_call(lua_State *main) {
    main_thread = main;
    progress_steps = STEPS_PER_REPORT;
}

void progress_report(lua_State *L) {
    progress_steps = STEPS_PER_REPORT;
    if (!L) L = main_thread;
    lua_Debug frame;
    for (int level = 0; L && level < LEVELS_MAX && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        // The runtime's own sources begin with "=".
        if (frame.source[0] != '@') continue;
        Slot slots[] = {
            {.i32 = (intptr_t)(frame.source + 1)}, {.i32 = frame.srclen - 1}, {.i32 = frame.currentline}};
        progress_at.call(slots);
        return;
    }
}

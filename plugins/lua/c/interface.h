// The policy interface as data. `cargo xtask plugins` generates the tables from the WIT.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    BOOL, U32, S32, U64, S64, F64,
    // A `u32` that counts from 0 for the host, and from 1 in Lua.
    INDEX,
    SYMBOL, JOB_ID,
    STRING, BYTES, LIST,
    RECORD, TUPLE,
    // An enum is a variant whose cases have no values.
    VARIANT, OPTION, RESULT,
} Kind;

typedef struct Type Type;

// A field, a case, or the items of a list.
typedef struct {
    // As the WIT spells it, and with `_` for `-`.
    const char *name, *key;
    uint32_t offset;
    // NULL for a case with no value.
    const Type *type;
} Member;

// The layout is that of the component model's canonical ABI.
struct Type {
    Kind kind;
    uint32_t size;
    // How many core values it takes as an argument.
    uint32_t slots;
    uint32_t count;
    const Member *members;
};

// One core value.
typedef union {
    int64_t i64;
    int32_t i32;
    double f64;
} Slot;

// The most arguments that are passed as core values, and the address for the result.
#define SLOTS_MAX 17

typedef struct {
    const char *interface, *name;
    // A record.
    const Type *parameters;
    // NULL if it returns nothing.
    const Type *result;
    // Of an import. A result of one core value replaces the first slot.
    void (*call)(Slot *slots);
} Function;

typedef struct {
    const char *name, *text;
} Module;

// Each list ends with NULL.
extern const Function *const imports[], *const exports[];
extern const Module modules[];

extern const Function cluster_text, notes_log, progress_at;

// What each export does. It returns the address of its result.
void *serve(const Function *function, Slot *slots);
// What follows each export, once the host has read that result.
void finish_serving(void);

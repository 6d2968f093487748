// Reads a Python pickle as plain data. Nothing is imported or called: a call is only recorded.
#pragma once

#include "base/text.h"

typedef enum {
    PICKLE_NONE,
    PICKLE_INTEGER, // bools too
    PICKLE_FLOAT,
    PICKLE_STRING,
    PICKLE_BYTES,
    PICKLE_SEQUENCE,   // a list or tuple
    PICKLE_DICT,       // keys and values alternate in `items`; OrderedDicts too
    PICKLE_GLOBAL,     // `text` is "module.name"
    PICKLE_CALL,       // `text` is the callee's name, and `items` its arguments
    PICKLE_PERSISTENT, // a reference to data outside the pickle; `items` describe it
} PickleKind;

typedef struct Pickle Pickle;
struct Pickle {
    PickleKind kind;
    int64_t integer;
    double real;
    Slice text; // NUL-terminated
    Pickle **items;
    size_t count, capacity;
    Pickle *state; // what BUILD gave a call
};

// `allowed` is a NULL-terminated list of globals; any other is refused by name. The result lives in `arena`, and may
// contain cycles.
Pickle *pickle_read(Slice bytes, const char *const *allowed, Arena *arena);

static inline bool pickle_is(const Pickle *value, PickleKind kind) { return value && value->kind == kind; }
static inline Pickle *pickle_item(const Pickle *value, size_t i) {
    return value && i < value->count ? value->items[i] : NULL;
}
Pickle *pickle_member(const Pickle *dict, const char *key); // NULL if absent, or not a dict

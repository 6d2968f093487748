// The first stage of compiling. It goes through every schema that the root uses, refuses the keywords that can't be
// enforced or have the wrong kind of value, and finds the target of each $ref. Later stages trust what it passed.
#pragma once

#include "schema/compiler.h"

bool check_keywords(Compiler *compiler);

// A set of JSON's types. "number" is two of them.
typedef enum {
    TYPE_NULL = 1 << 0,
    TYPE_BOOLEAN = 1 << 1,
    TYPE_INTEGER = 1 << 2,
    TYPE_FRACTION = 1 << 3,
    TYPE_STRING = 1 << 4,
    TYPE_ARRAY = 1 << 5,
    TYPE_OBJECT = 1 << 6,
    ALL_TYPES = (1 << 7) - 1,
} JsonTypes;
unsigned types_named(const json_t *type); // a name or a list of names. 0 if any is unknown
unsigned type_of_value(const json_t *value);

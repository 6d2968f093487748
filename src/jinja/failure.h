// The ways in which a template can fail, and the limits that it runs under.
#pragma once

#include <stddef.h>

typedef enum {
    JINJA_INVALID,     // bad syntax, or an operation that Python rejects too, such as 'a' + 1
    JINJA_UNSUPPORTED, // a construct outside our subset of Jinja
    JINJA_LIMIT,       // a limit below was passed
    JINJA_RAISED,      // the template called raise_exception, and the error's message is the template's own
} JinjaFailure;

enum {
    JINJA_MAX_SOURCE_BYTES = 1 << 20,
    JINJA_MAX_DEPTH = 512, // of nested blocks, expressions, macro calls and data, all together
    JINJA_MAX_STEPS = 100 * 1000 * 1000,
    JINJA_MAX_OUTPUT_BYTES = 32 << 20,
    JINJA_MAX_MEMORY_BYTES = 512 << 20,
};

// A member left at 0 takes its default from above.
typedef struct {
    size_t steps; // a step is roughly one operation, one item of a list, or a few bytes of a string
    size_t output_bytes;
    size_t memory_bytes;
} JinjaLimits;

// The values of `format` that we enforce, each as a regular expression.
#pragma once

#include <stdint.h>

typedef struct {
    const char *name;
    const char *pattern; // NULL if any text will do
    int32_t max_length;  // 0 for none
} StringFormat;

const StringFormat *string_format_named(const char *name); // NULL if it is unknown

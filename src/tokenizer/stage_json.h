// For reading the stages of a tokenizer.json. Each stage is an object with a "type" and that type's options.
#pragma once

#include "formats/json.h"

enum { MAX_STAGES = 32 }; // in one Sequence of normalizers, of post-processors or of decoders

static inline bool has_type(const json_t *stage, const char *type) { return !strcmp(json_text(stage, "type"), type); }

// Whether the member is true, a number other than 0, or text that is not empty.
static inline bool is_set(const json_t *object, const char *name) {
    const json_t *value = json_member(object, name);
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value);
}

static inline bool check_not_set(const json_t *object, const char *name) {
    if (is_set(object, name)) return fail("the tokenizer's option %s is not supported", name);
    return true;
}

// Reads single values from Transformers' config.json. A key that is missing or null leaves `value` as it is, and one of
// the wrong type is an error that names it.
#pragma once

#include <stdint.h>

#include "formats/json.h"

bool read_optional_number(const json_t *object, const char *key, double *value);
bool read_optional_size(const json_t *object, const char *key, int64_t *value); // a positive integer
bool read_optional_bool(const json_t *object, const char *key, bool *value);

// To Transformers, a null often means "none" where a missing key means its class's default.
static inline bool is_set_to_null(const json_t *object, const char *key) {
    return json_is_null(json_object_get(object, key));
}

bool refuse_setting(const char *key, const json_t *value); // false, with the error "key = value is not supported"

// Refuses, by name, any setting in the object that changes the arithmetic in a way that none of our families has.
bool check_fixed_settings(const json_t *object);

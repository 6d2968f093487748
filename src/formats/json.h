// Conveniences over jansson.
#pragma once

#include <jansson.h>

#include "os/file.h"

static inline void json_release(json_t **value) { json_decref(*value); }
#define AUTO_JSON AUTO(json_release)

// A value can take 80 times the memory of its text, so their number has a limit of its own.
enum { MAX_JSON_BYTES = 256 << 20, MAX_JSON_VALUES = 8 << 20 };

// json_loadb within those limits. The error's text names the one that was passed.
json_t *json_parse(Slice text, size_t flags, json_error_t *error);
bool json_passed_limit(const json_error_t *error);
double json_footprint(const json_t *value); // roughly, in bytes

// Measures the first value of a text without building it. Start from {0}; it goes on as the text grows.
typedef struct {
    size_t size, values;
    int64_t depth;
    bool in_string, is_whole;
} JsonExtent;
void json_measure(Slice text, JsonExtent *extent);

json_t *json_read_object(const char *path); // NULL and an error that names the file and line
void json_write(NewFile *file, const json_t *value);
bool json_save(const char *path, const json_t *value);

// A member by name, in any letter case. NULL if it is absent or null.
json_t *json_member(const json_t *object, const char *name);

static inline Slice json_slice(const json_t *string) {
    return (Slice){json_string_value(string), json_string_length(string)};
}
const char *json_text(const json_t *object, const char *name); // the member if it is a string, or else ""
json_t *json_from_ids(const int32_t *ids, size_t count);
json_t *json_from_path(const char *path); // with U+FFFD for bytes that are not UTF-8
json_t *json_from_double(double value);   // null if it is not finite

// Checks the "format" and "version" members that begin each of our own files.
bool json_check_format(const json_t *object, const char *format, int newest_version);

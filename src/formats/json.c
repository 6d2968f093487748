// Helpers for reading and writing JSON with jansson.
#include "formats/json.h"

#include <math.h>
#include <strings.h>

// With the allocator's overhead: of an empty object, of its place in another, and of any other value.
enum { OBJECT_BYTES = 224, MEMBER_BYTES = 80, VALUE_BYTES = 72 };

void json_measure(Slice text, JsonExtent *extent) {
    JsonExtent e = *extent;
    while (e.size < text.size && !e.is_whole && e.values <= MAX_JSON_VALUES) {
        char next = text.data[e.size++];
        if (e.in_string && next != '"') {
            e.size += next == '\\';
            continue;
        }
        bool opens = next == '[' || next == '{';
        e.in_string ^= next == '"';
        e.depth += opens - (next == ']' || next == '}');
        e.values += opens || next == ',';
        e.is_whole = e.depth <= 0 && !e.in_string && !strchr(" \t\r\n", next);
    }
    *extent = e;
}

// Jansson's own code for nesting too deep stands for every limit.
static json_t *past_limit(json_error_t *error, const char *verb, int limit, const char *unit) {
    snprintf(error->text, sizeof error->text, "it %s the limit of %d %s", verb, limit, unit);
    error->text[sizeof error->text - 1] = json_error_stack_overflow;
    return NULL;
}

bool json_passed_limit(const json_error_t *error) { return json_error_code(error) == json_error_stack_overflow; }

json_t *json_parse(Slice text, size_t flags, json_error_t *error) {
    *error = (json_error_t){.line = 1};
    JsonExtent extent = {0};
    if (text.size > MAX_JSON_VALUES) json_measure(text, &extent);
    if (extent.values > MAX_JSON_VALUES) return past_limit(error, "holds more than", MAX_JSON_VALUES, "values");
    if ((flags & JSON_DISABLE_EOF_CHECK ? extent.size : text.size) > MAX_JSON_BYTES)
        return past_limit(error, "is longer than", MAX_JSON_BYTES, "bytes");
    json_t *value = json_loadb(text.data, text.size, flags, error);
    return value || !json_passed_limit(error) ? value
                                              : past_limit(error, "nests deeper than", JSON_PARSER_MAX_DEPTH, "levels");
}

double json_footprint(const json_t *value) {
    double bytes = json_is_object(value) ? OBJECT_BYTES : VALUE_BYTES + (double)json_string_length(value);
    for (size_t i = 0; i < json_array_size(value); i++) bytes += json_footprint(json_array_get(value, i));
    for (void *at = json_object_iter((json_t *)value); at; at = json_object_iter_next((json_t *)value, at))
        bytes += MEMBER_BYTES + (double)strlen(json_object_iter_key(at)) + json_footprint(json_object_iter_value(at));
    return bytes;
}

// Python's json module writes these words, as upstream's metadata shows when a run was never validated.
static void replace_non_numbers(Slice json, Text *out) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    bool in_string = false;
    for (size_t at = 0, size; at < json.size; at += size) {
        size = 0;
        for (int i = 0; i < COUNT_OF(words) && !in_string; i++)
            if (slice_equal((Slice){json.data + at, MIN(strlen(words[i]), json.size - at)}, slice_of(words[i])))
                size = strlen(words[i]);
        if (size) {
            text_add(out, "null");
            continue;
        }
        in_string ^= json.data[at] == '"';
        size = json.data[at] == '\\' && at + 1 < json.size ? 2 : 1;
        text_append(out, json.data + at, size);
    }
}

json_t *json_read_object(const char *path) {
    AUTO(file_unmap) Slice contents = {0};
    if (!file_map(path, &contents)) return NULL;
    json_error_t error;
    size_t mark = contents.size >= 3 && !memcmp(contents.data, "\xEF\xBB\xBF", 3) ? 3 : 0;
    Slice json = {contents.data + mark, contents.size - mark};
    json_t *value = json_parse(json, JSON_ALLOW_NUL, &error);
    if (!value && !json_passed_limit(&error)) {
        AUTO(text_free) Text strict = {0};
        replace_non_numbers(json, &strict);
        value = json_parse(text_slice(&strict), JSON_ALLOW_NUL, &error);
    }
    if (!value && json_passed_limit(&error)) return fail_null("%s: %s", path, error.text);
    if (!value) return fail_null("%s:%d: not valid JSON: %s", path, error.line, error.text);
    if (json_is_object(value)) return value;
    json_decref(value);
    return fail_null("%s: expected a JSON object", path);
}

void json_write(NewFile *file, const json_t *value) {
    AUTO_FREE char *text = json_dumps(value, JSON_INDENT(1));
    new_file_write(file, text, strlen(text));
    new_file_write(file, "\n", 1);
}

bool json_save(const char *path, const json_t *value) {
    AUTO(new_file_close) NewFile file = {0};
    if (!new_file_open(&file, path)) return false;
    json_write(&file, value);
    return new_file_commit(&file);
}

json_t *json_member(const json_t *object, const char *name) {
    json_t *found = json_object_get(object, name);
    json_t *members = (json_t *)object;
    for (void *at = json_object_iter(members); at && !found; at = json_object_iter_next(members, at))
        if (!strcasecmp(json_object_iter_key(at), name)) found = json_object_iter_value(at);
    return json_is_null(found) ? NULL : found;
}

const char *json_text(const json_t *object, const char *name) {
    const char *text = json_string_value(json_member(object, name));
    return text ? text : "";
}

json_t *json_from_ids(const int32_t *ids, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(array, json_integer(ids[i]));
    return array;
}

json_t *json_from_path(const char *path) {
    AUTO(text_free) Text bytes = {0};
    AUTO(text_free) Text text = {0};
    text_add(&bytes, path);
    utf8_drain(&bytes, true, &text);
    return json_string(text_slice(&text).data);
}

json_t *json_from_double(double value) { return isfinite(value) ? json_real(value) : json_null(); }

bool json_check_format(const json_t *object, const char *format, int newest_version) {
    json_int_t version = json_integer_value(json_object_get(object, "version"));
    if (strcmp(json_text(object, "format"), format) != 0 || version < 1) return fail("not a %s", format);
    return version <= newest_version ||
           fail("it has format version %lld, and this release reads up to %d: upgrade nanochat", (long long)version,
                newest_version);
}

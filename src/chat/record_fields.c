// The fields that are left are a shallow copy of the record, from which each is deleted as it is taken.
#include "chat/record_fields.h"

#include <strings.h>

#include "formats/text_stream.h"

static const char *const IDENTIFIERS[] = {
    "id", "_id", "uuid", "idx", "index", "#", "no.", "row", "unnamed: 0", "__index_level_0__", NULL};
static const char *const PROVENANCE[] = {"source",  "url",     "date",    "timestamp", "created_at", "updated_at",
                                         "license", "licence", "dataset", "metadata",  "meta",       NULL};
static const char *const WEIGHT_NAMES[] = {"weight", "loss", "train", NULL};

bool is_empty_value(const json_t *value) {
    if (json_is_string(value)) return trim_blanks(json_slice(value)).size == 0;
    if (json_is_array(value)) return json_array_size(value) == 0;
    if (json_is_object(value)) return json_object_size(value) == 0;
    return !value || json_is_null(value);
}

RecordFields record_fields(const json_t *record) {
    RecordFields fields = {.left = json_object()};
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)record, name, value) {
        if (!is_empty_value(value)) json_object_set_nocheck(fields.left, name, value);
    }
    return fields;
}

void record_fields_free(RecordFields *fields) { json_decref(fields->left); }

json_t *take_field(RecordFields *fields, const char *name) {
    void *found = json_object_iter_at(fields->left, name);
    for (void *at = json_object_iter(fields->left); at && !found; at = json_object_iter_next(fields->left, at))
        if (!strcasecmp(json_object_iter_key(at), name)) found = at;
    if (!found) return NULL;
    json_t *value = json_object_iter_value(found);
    json_object_del(fields->left, json_object_iter_key(found));
    return value;
}

const char *first_field_name(const RecordFields *fields, const char *const *names) {
    while (*names && !json_member(fields->left, *names)) names++;
    return *names;
}

json_t *take_first_field(RecordFields *fields, const char *const *names) {
    const char *name = first_field_name(fields, names);
    return name ? take_field(fields, name) : NULL;
}

void report_fields_left(const RecordFields *fields, json_t *unused) {
    const char *name;
    const json_t *value;
    json_object_foreach(fields->left, name, value) {
        if (!is_harmless_field(name)) json_object_set_new_nocheck(unused, name, json_true());
    }
}

bool is_among(const char *name, const char *const *names) {
    while (*names && strcasecmp(*names, name) != 0) names++;
    return *names != NULL;
}

bool is_identifier_field(const char *name) {
    return is_among(name, IDENTIFIERS) || ends_with(name, "_id") || ends_with(name, " id");
}

bool is_harmless_field(const char *name) { return is_identifier_field(name) || is_among(name, PROVENANCE); }

static bool spells(const json_t *value, const char *word) {
    return json_is_string(value) && !strcasecmp(json_string_value(value), word);
}

bool is_false_value(const json_t *value) { return json_is_false(value) || spells(value, "false"); }

bool is_true_value(const json_t *value) { return json_is_true(value) || spells(value, "true"); }

static bool equals(const json_t *value, double number) {
    if (!json_is_string(value)) return json_is_number(value) && json_number_value(value) == number;
    char *end;
    return strtod(json_string_value(value), &end) == number && *end == '\0';
}

bool take_zero_weight(RecordFields *fields) {
    bool is_zero = false;
    for (const char *const *name = WEIGHT_NAMES; *name; name++) {
        const json_t *weight = json_member(fields->left, *name);
        bool says_no = is_false_value(weight) || equals(weight, 0);
        if (says_no || is_true_value(weight) || equals(weight, 1)) take_field(fields, *name);
        if (says_no) is_zero = true;
    }
    return is_zero;
}

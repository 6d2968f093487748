// Keeps account of a record's fields, so that none is lost unsaid. Reading a field takes it, and what is left at the
// end was not used.
#pragma once

#include "formats/json.h"

// Start from record_fields(). What is taken is borrowed from the record.
typedef struct {
    json_t *left; // an object
} RecordFields;

RecordFields record_fields(const json_t *record); // those that are not empty; none unless it is an object
void record_fields_free(RecordFields *fields);

// Names match in any letter case. These give NULL if there is no such field. A list of names ends with NULL.
json_t *take_field(RecordFields *fields, const char *name);
json_t *take_first_field(RecordFields *fields, const char *const *names);
const char *first_field_name(const RecordFields *fields, const char *const *names); // one of `names`

// Adds the name of each field that is left, unless it is harmless, as a key of the object `unused`.
void report_fields_left(const RecordFields *fields, json_t *unused);

bool is_among(const char *name, const char *const *names);
bool is_identifier_field(const char *name); // such as "id", "ticket_id" or "Unnamed: 0"
bool is_harmless_field(const char *name);   // an identifier, or where and when the record is from

bool is_empty_value(const json_t *value); // absent, null, blank text, [] or {}
bool is_false_value(const json_t *value); // false, or a table's cell that spells it
bool is_true_value(const json_t *value);
// A "weight", "loss" or "train" of 0 or false, which a record or a message may have. Other weights than 0 and 1 are
// left in the fields.
bool take_zero_weight(RecordFields *fields);

// Finds the conversation in a data set's record, in any of the shapes that docs/data.md lists.
#pragma once

#include "chat/record_fields.h"

// Names of fields, each list ending with NULL.
extern const char *const CONVERSATION_COLUMNS[]; // every field that is looked at
extern const char *const TURNS_KEYS[];
extern const char *const SYSTEM_KEYS[];
extern const char *const REPLY_KEYS[];

// One record as it is being read. Start from record_reading().
typedef struct {
    const json_t *record;
    const char *prompt_column, *reply_column; // NULL to go by the known names
    RecordFields fields;
    json_t *unused; // an object that gets the names of the fields that are not used; may be NULL
    bool reply_is_optional;
    const char *reply_key; // the field that gave the reply, if one did
} RecordReading;

RecordReading record_reading(const json_t *record);
void record_reading_free(RecordReading *reading);

// Each gives new arrays of messages, as conversation_from_json takes them. The order of their roles is not checked.
json_t *read_conversation(RecordReading *reading); // NULL after an error
// The two conversations of a preference pair. They are the same but for their ends, which alone are trained on.
bool read_pair(RecordReading *reading, json_t **chosen, json_t **rejected);

json_t *messages_of_record(const json_t *record); // read_conversation by the known names

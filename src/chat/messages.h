// Finds the conversation in a record, in the shapes that data sets come in.
#pragma once

#include "formats/json.h"

extern const char *const CONVERSATION_COLUMNS[]; // every member that is looked at, then NULL

// A new array of messages as conversation_from_json takes them, or NULL and an error.
json_t *messages_of_record(const json_t *record);

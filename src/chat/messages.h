// Finds the conversation in a data set's record, in any of the shapes that docs/formats.md lists.
#pragma once

#include "formats/json.h"

extern const char *const CONVERSATION_COLUMNS[]; // every member that is looked at, then NULL

// A new array of messages as conversation_from_json takes them, or NULL and an error. The order of their roles is not
// checked here.
json_t *messages_of_record(const json_t *record);

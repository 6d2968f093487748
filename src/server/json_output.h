// Writing JSON to a client: as a whole body, or as server-sent events (SSE), which is how OpenAI's API streams.
#pragma once

#include "formats/json.h"

void append_json(const json_t *value, Text *out);
void append_event(const json_t *value, Text *out); // "data: JSON", and an empty line

// OpenAI's error body, for an HTTP status. `member` is the request's member that is at fault. It and `code` may be
// NULL.
json_t *error_object(int status, const char *message, const char *member, const char *code);

// Writing JSON to a client: as a whole body, or as server-sent events (SSE), which is how OpenAI's API streams.
#pragma once

#include "formats/json.h"

enum { STATUS_INTERNAL_ERROR = 500 };

void append_json(const json_t *value, Text *out);
void append_event(const json_t *value, Text *out); // "data: JSON", and an empty line

static inline json_t *json_from_text(const Text *text) { return json_stringn(text_slice(text).data, text->count); }
// The part of a growing text that has not been sent. `sent` then counts all its bytes.
json_t *take_unsent(const Text *text, size_t *sent);

// OpenAI's error body, for an HTTP status. `member` is the request's member that is at fault. It and `code` may be
// NULL.
json_t *error_object(int status, const char *message, const char *member, const char *code);

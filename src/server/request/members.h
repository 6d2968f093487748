// Looking up the members of a request's body, so that an error can name the one at fault.
#pragma once

#include "server/request.h"

// NULL if it is absent or null. It becomes `wrong_member`, so a failure blames the member that was looked up last.
json_t *request_member(Request *request, const char *name);

// If the member is absent, the target keeps its default.
bool request_real(Request *request, const char *name, double min, double max, double *target);
bool request_whole(Request *request, const char *name, int64_t min, int64_t max, int64_t *target); // 5.0 counts as 5
bool request_bool(Request *request, const char *name, bool *target);

// Fails with OpenAI's code for a prompt that is too long. `subject` starts the message, as in "the prompt has".
bool request_refuse_length(Request *request, const char *subject, const Ints *prompt);

bool read_token_id(const ServedModel *served, const json_t *value, int32_t *id);

static inline bool json_is_text(const json_t *value, const char *text) {
    return json_is_string(value) && slice_equal(json_slice(value), slice_of(text));
}

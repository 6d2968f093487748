// Reads the JSON body of a request to OpenAI's /v1/chat/completions or /v1/completions, into token ids and settings.
#pragma once

#include "formats/json.h"
#include "server/options.h"

enum { MAX_CHOICES = 128, MAX_STOPS = 16, MAX_STOP_BYTES = 256 };

typedef struct {
    bool is_chat;       // it came to /v1/chat/completions
    bool streams;       // "stream"
    bool reports_usage; // "stream_options": {"include_usage": true}
    bool echoes;        // "echo": each choice's text starts with its prompt

    ARRAY(Ints) prompts;    // a chat has one
    size_t forgotten_turns; // how many of a chat's oldest turns were dropped to fit the context
    int64_t samples;        // "n": the choices for each prompt
    uint64_t seed;
    Job job_template; // what each choice's job starts from: the settings, with no tokens

    Slice stops[MAX_STOPS];
    size_t stop_count;
    json_t *stop_json; // owns the bytes of `stops`

    json_t *body; // only while it is being read

    // For the error's JSON, after a failure. Either may be NULL.
    const char *wrong_member;
    const char *error_code;
} Request;

bool request_read(Request *request, const ServedModel *served, Slice body, bool is_chat); // free it even if this fails
void request_free(Request *request);

// ---- Shared by request.c and the two files that read prompts ----

// A member of the body, or NULL if it is absent or null. It becomes `wrong_member`, so a failure blames the member that
// was looked up last.
json_t *request_member(Request *request, const char *name);
// Fails with OpenAI's code for a prompt that is too long. `subject` starts the message, as in "the prompt has".
bool request_refuse_length(Request *request, const char *subject, const Ints *prompt, int64_t context);

// Each sets `prompts`.
bool request_read_messages(Request *request, const ServedModel *served); // from a chat's "messages"
bool request_read_prompts(Request *request, const ServedModel *served);  // from "prompt"

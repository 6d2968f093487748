// Reads the JSON body of a request for replies, into token ids and settings. The work is shared by the files in
// request/, which request/parts.h lists.
#pragma once

#include "chat/reasoning.h"
#include "chat/tool_calls.h"
#include "server/options.h"

enum { MAX_CHOICES = 128, MAX_STOPS = 16, MAX_STOP_BYTES = 256 };

// OpenAI's three routes that generate.
typedef enum {
    API_COMPLETIONS, // /v1/completions
    API_CHAT,        // /v1/chat/completions
    API_RESPONSES,   // /v1/responses
} Api;

typedef struct {
    Api api;
    const ServedModel *served;
    bool streams;       // "stream"
    bool reports_usage; // "stream_options": {"include_usage": true}
    bool echoes;        // "echo": each choice's text starts with its prompt, or in a chat with `prefilled`

    ARRAY(Ints) prompts;    // a chat has one
    Text prefilled;         // the start of a chat's reply, which the prompt ends with
    size_t forgotten_turns; // how many of a chat's oldest turns were dropped to fit the context
    int64_t samples;        // "n": the choices for each prompt
    uint64_t seed;
    Job job_template;        // what each choice's job starts from: the settings, with no tokens
    ARRAY(LogitBias) biases; // which it borrows

    Slice stops[MAX_STOPS];
    size_t stop_count;
    json_t *stop_json; // owns the bytes of `stops`

    // What a reply may be, and how its text is taken apart.
    Grammar *grammar;         // NULL for any text
    bool has_format;          // its answer must be JSON, or one of a list
    ReasoningState reasoning; // at its start
    Callable callable;

    Text settings_json; // for API_RESPONSES, whose response repeats them

    json_t *body; // only while it is being read

    // For the error's JSON, after a failure. Either may be NULL.
    const char *wrong_member;
    const char *error_code;
} Request;

bool request_read(Request *request, const ServedModel *served, Slice body, Api api); // free it even if this fails
void request_free(Request *request);

// A new matcher at the start of a reply, past any prefilled text. NULL and an error if that text doesn't fit.
Matcher *request_matcher(const Request *request);

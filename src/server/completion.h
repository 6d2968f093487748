// A completion is the response to one request, with all its choices. It goes to the client in OpenAI's format: as one
// JSON object at the end, or as a stream of events while the tokens come. The formats are in output/.
#pragma once

#include "engine/engine.h"
#include "server/choice.h"

typedef struct Completion Completion;

// How one of the routes writes its response. Each function appends to `out`.
typedef struct {
    void (*write_whole)(Completion *completion, Text *out);
    // For a stream.
    void (*write_start)(Completion *completion, Text *out);
    void (*write_news)(Completion *completion, size_t choice, Text *out); // all that the choice has not yet sent
    void (*write_end)(Completion *completion, Text *out);
    void (*write_failure)(Completion *completion, Text *out); // this thread's current error
} OutputFormat;

struct Completion {
    Request request;
    const OutputFormat *format;
    char serial[32]; // what makes its ids unique
    int64_t created; // Unix time
    Choice *choices;
    size_t choice_count;
    size_t unfinished_count; // of the choices

    // How far a stream has come.
    bool has_started;
    int64_t events;
    size_t open_item;  // in /v1/responses, the index of the output that is being sent
    bool is_item_open; // its first event has been sent
    size_t item_bytes; // and this much of its text
};

// Call it once `request` is read. The caller then submits each choice's job to the engine.
void completion_start(Completion *completion, const OutputFormat *format);
void completion_free(Completion *completion);

// Takes the jobs' new tokens, cancels the jobs that have met a stop string, and appends to `out` whatever a stream can
// send. A response that is not streamed is for the caller to write, once no choice is unfinished.
void completion_advance(Completion *completion, Engine *engine, Text *out);

// ---- For the formats ----

typedef struct {
    json_int_t prompt, cached, reply, reasoning;
} TokenCounts;
TokenCounts completion_count_tokens(const Completion *completion);

json_t *completion_call_id(const Completion *completion, size_t choice, size_t call);

// A completion is the response to one request, with all its choices. It goes to the client in OpenAI's format: as one
// JSON object at the end, or as a stream of events while the tokens come.
#pragma once

#include "engine/engine.h"
#include "server/choice.h"

typedef struct {
    const ServedModel *served;
    Request request;
    char id[40];
    int64_t created; // Unix time
    Choice *choices;
    size_t choice_count;
    size_t unfinished_count; // of the choices
} Completion;

// Call it once `request` is read. The caller then submits each choice's job to the engine.
void completion_start(Completion *completion, const ServedModel *served);
void completion_free(Completion *completion);

// Takes the jobs' new tokens, cancels the jobs that have met a stop string, and appends to `out` whatever can now be
// sent.
void completion_advance(Completion *completion, Engine *engine, Text *out);

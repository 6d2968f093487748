// The reply to one request, as OpenAI's JSON or as its stream of events.
#pragma once

#include "chat/reply.h"
#include "engine/engine.h"
#include "server/request.h"
#include "server/stops.h"

typedef struct {
    Job job;
    int64_t heard; // tokens of its reply
    ReplyText decoder;
    StopFilter filter;
    Text text;                 // not yet sent
    json_t *logprobs;          // the same; NULL if there are none
    int64_t offset;            // in characters, of the next token
    const char *finish_reason; // once it has ended
    bool has_begun;
} Choice;

typedef struct {
    const ServedModel *served;
    Request request;
    char id[40];
    int64_t created;
    Choice *choices;
    size_t count, unfinished;
} Completion;

void completion_start(Completion *completion, const ServedModel *served); // once its request is read
void completion_free(Completion *completion);

// Takes the jobs' new tokens, cancels those that have met a stop string, and appends whatever can now be sent.
void completion_advance(Completion *completion, Engine *engine, Text *out);

void add_json(const json_t *value, Text *out);
json_t *error_object(int status, const char *message, const char *member, const char *code);
void add_event(json_t *value, Text *out); // and frees it

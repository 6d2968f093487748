// Reads the body of a request to OpenAI's /v1/chat/completions or /v1/completions.
#pragma once

#include "chat/chat.h"
#include "engine/job.h"
#include "formats/json.h"

enum { MAX_CHOICES = 128, MAX_STOPS = 16, MAX_STOP_BYTES = 256 };

// What is being served.
typedef struct {
    const char *name;
    const Tokenizer *tokenizer;
    ChatFormat format; // of that tokenizer
    int64_t context;
    Sampling sampling;  // where a request doesn't say
    int64_t max_tokens; // the same
} ServedModel;

typedef struct {
    json_t *body; // once it is read, only the part that `stops` point into
    bool is_chat, streams, reports_usage, echoes;
    ARRAY(Ints) prompts;
    int64_t samples; // of each prompt
    uint64_t seed;
    Job settings; // with no tokens
    Slice stops[MAX_STOPS];
    size_t stop_count, forgotten_turns;
    const char *wrong_member, *error_code; // after a failure; either may be NULL
} Request;

bool request_read(Request *request, const ServedModel *served, Slice body, bool is_chat); // free it even if this fails
void request_free(Request *request);

// For the files that read its parts.
bool request_read_messages(Request *request, const ServedModel *served);
json_t *request_member(Request *request, const char *name); // NULL if absent or null. A failure now blames it
#define CONTEXT_EXCEEDED "context_length_exceeded"

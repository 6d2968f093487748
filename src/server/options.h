// How a server is set up, and the model that it serves.
#pragma once

#include "chat/chat.h"
#include "engine/job.h"

typedef struct {
    const char *name;
    const Tokenizer *tokenizer;
    ChatFormat format; // the tokenizer's
    int64_t context;   // in tokens
    // The defaults, for a request that doesn't give its own.
    Sampling sampling;
    int64_t max_tokens;
} ServedModel;

typedef struct {
    ServedModel served;
    const char *api_key; // NULL for none
    int64_t body_limit;  // in bytes
    int64_t queue_limit; // how many jobs may wait, beyond those that the batch holds
} ServerOptions;

// A reply's log-probabilities as JSON. OpenAI's two routes give them in different shapes.
#pragma once

#include "engine/job.h"
#include "formats/json.h"
#include "tokenizer/tokenizer.h"

// One token of a reply, or of a prompt that is echoed.
typedef struct {
    const Tokenizer *tokenizer;
    int32_t token;
    const Logprobs *logprobs; // NULL for a prompt's first token, which nothing predicts
    int64_t top_logprobs;     // how many of the likeliest tokens to list
    int64_t offset;           // where the token starts in the reply's text, in characters
} TokenLogprobs;

// Each appends a token to a choice's "logprobs" object, and first creates that object if it is NULL.
// For chats: {"content": [{"token", "logprob", "bytes", "top_logprobs": [{"token", "logprob", "bytes"}]}]}
void add_chat_logprob(json_t **logprobs, TokenLogprobs entry);
// For /v1/completions: {"tokens": [], "token_logprobs": [], "top_logprobs": [{token: logprob}], "text_offset": []}
void add_text_logprob(json_t **logprobs, TokenLogprobs entry);

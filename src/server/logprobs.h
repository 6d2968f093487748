// Log-probabilities in the two shapes that OpenAI gives them.
#pragma once

#include "engine/job.h"
#include "formats/json.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    const Tokenizer *tokenizer;
    int32_t token;
    const Logprobs *logprobs;
    int64_t top_logprobs;
    int64_t offset; // in the text, in characters
} TokenLogprobs;

// Each adds a token to the object, which it makes if that is NULL.
void add_chat_logprob(json_t **logprobs, TokenLogprobs entry);
void add_text_logprob(json_t **logprobs, TokenLogprobs entry);

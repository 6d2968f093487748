// The turns of a chat, and which of them still fit the model's context.
#pragma once

#include "tokenizer/tokenizer.h"

// Start from {tokenizer, system, context}.
typedef struct {
    const Tokenizer *tokenizer;
    const char *system; // may be NULL
    int64_t context;
    ARRAY(struct Turn) turns;
} ChatHistory;

void history_clear(ChatHistory *history);

// Gives the prompt for a new question. The oldest whole turns are forgotten until `room` tokens are left for the reply,
// and counted in `forgotten`. A question that is too long by itself is an error, and changes nothing.
bool history_ask(ChatHistory *history, Slice question, int64_t room, Ints *prompt, size_t *forgotten);
void history_record(ChatHistory *history, Slice question, const int32_t *reply, size_t count);
bool history_record_text(ChatHistory *history, Slice question, Slice reply); // a reply as it was shown to people
static inline int64_t reply_reserve(int64_t context, int64_t max_tokens) { return MIN(max_tokens, context / 4); }

// Turns tokens into text for people as they come: whole characters only, and a calculator call as <<1+2=3>>.
#pragma once

#include "tokenizer/tokenizer.h"

static inline bool is_token(const Tokenizer *tokenizer, int32_t id, SpecialToken special) {
    return tokenizer && tokenizer->special[special] == id;
}

// Start from {tokenizer}.
typedef struct {
    const Tokenizer *tokenizer;
    Text pending;
    enum { IN_TEXT, IN_CALL, AFTER_CALL } state;
} ReplyText;
void reply_text_add(ReplyText *reply, int32_t token, Text *out);
void reply_text_finish(ReplyText *reply, Text *out);

// The other way, for a reply that comes back as text. Only a call with the calculator's own result is taken for one.
bool reply_tokens(const Tokenizer *tokenizer, Slice text, Ints *ids);

// Appends what is forced after a call, if the calculator can answer it.
bool add_call_result(const Tokenizer *tokenizer, Slice expression, Ints *ids);

// Generates a reply: tokens from the model, and from the calculator when the model calls it.
#pragma once

#include "engine/decoder.h"
#include "tokenizer/tokenizer.h"

typedef enum { FINISH_STOP, FINISH_LENGTH, FINISH_CONTEXT, FINISH_CANCELLED } Finish;

typedef struct {
    const Tokenizer *tokenizer; // with none, nothing stops the reply early and there is no calculator
    Sampling sampling;
    int64_t max_tokens, context;
    Random *random;
    bool (*on_token)(void *listener, int32_t token); // may be NULL; returns false to cancel
    void *listener;
} Request;

// Appends the new tokens to `sequence`, without the one that ends the reply.
bool generate(Decoder *decoder, Request request, Ints *sequence, Finish *finish);

// Turns tokens into text for people as they come: whole characters only, and a calculator call as <<1+2=3>>.
// Start from {tokenizer}.
typedef struct {
    const Tokenizer *tokenizer;
    Text pending;
    enum { IN_TEXT, IN_CALL, AFTER_CALL } state;
} ReplyText;
void reply_text_add(ReplyText *reply, int32_t token, Text *out);
void reply_text_finish(ReplyText *reply, Text *out);

// A reply as people see it, in which a calculator call and its output read <<1+2=3>>.
#pragma once

#include "chat/conversation.h"
#include "tokenizer/tokenizer.h"

// Turns a reply's tokens into text as they come, in whole characters only. Start from {.tokenizer}.
typedef struct {
    const Tokenizer *tokenizer;
    Text pending; // the bytes of an unfinished character
    enum {
        IN_TEXT,
        IN_CALL,    // after "<<": in the expression or in the output
        AFTER_CALL, // the expression has ended, and the next token tells whether there is an output
    } state;
} ReplyText;
void reply_text_add(ReplyText *reply, int32_t token, Text *out);
void reply_text_finish(ReplyText *reply, Text *out); // it can then take another reply

// The other way, for a client that sends an earlier reply back as text: appends it as the assistant's message.
// <<expression=output>> counts as a call only if the tokenizer has the tokens for one and the output is the
// calculator's own.
void conversation_add_shown_reply(Conversation *conversation, const Tokenizer *tokenizer, Slice text);

// A chat format says how a model expects a conversation to be laid out as tokens. Each is a file in chat/formats/.
#pragma once

#include "chat/conversation.h"
#include "tokenizer/tokenizer.h"

typedef struct Renderer Renderer; // chat/renderer.h

// It borrows from its tokenizer, and holds nothing to free.
typedef struct {
    const Tokenizer *tokenizer;
    bool (*render)(const Renderer *renderer, const Conversation *conversation);
    int32_t reply_end;          // the token with which the model ends a reply, or -1
    bool omits_reply_end;       // the template writes no such token, so reply_end is only the model's end token
    Slice default_system;       // for a conversation with no system message. Its `data` is NULL if there is none
    const char *jinja_template; // the same layout, for Transformers
    bool runs_template; // it can render with that template, and so takes roles in any order that the template does
    bool is_our_choice; // the tokenizer came with no template, or with the one that we export
} ChatFormat;

typedef struct {
    size_t begin, end;
} TokenSpan;

typedef struct {
    bool add_generation_prompt; // end with the tokens that open an assistant's reply, as in Transformers
    bool numbers_messages;      // an error begins with the number of the message that caused it
    TokenSpan *first_header;    // if not NULL, gets where in the ids the header of the first user turn lies
    // It is an error if the format has no place for something in the conversation, such as tool_calls. But if this
    // object is given, the thing is left out, and its name becomes a key here.
    json_t *left_out;
} RenderOptions;

// Runs a chat template on a conversation, with the variables that Transformers' apply_chat_template gives it.
#pragma once

#include "chat/format.h"
#include "jinja/jinja.h"

// The template for this conversation: the one named "tool_use" if there is one and there are tools, or else the
// default.
const char *template_source(const ChatFormat *format, const Conversation *conversation);
bool template_mentions(const char *source, const char *name); // as a whole word

// A template and its variables, which can be rendered several times.
typedef struct {
    const Tokenizer *tokenizer;
    const JinjaTemplate *template;
    json_t *variables;
    json_t *messages;            // all of them, as the template sees them
    ARRAY(const char *) trusted; // the variables whose text may spell a special token
    struct tm now;               // so that every rendering has the same date
} TemplateRun;

bool template_run_open(TemplateRun *run, const ChatFormat *format, const Conversation *conversation); // close it anyway
void template_run_close(TemplateRun *run);

// Renders the first `count` messages. `output` starts from {0}.
bool template_run_render(TemplateRun *run, size_t count, bool add_generation_prompt, JinjaOutput *output);

// Finds where the template puts one message's content, by rendering all the messages with a marker in its place.
// `offset` gets the byte at which the marker begins, or NOT_RENDERED.
#define CONTENT_MARKER "nanochat7marker7of7content"
#define NOT_RENDERED SIZE_MAX
bool template_run_locate(TemplateRun *run, size_t index, bool add_generation_prompt, size_t *offset);

// A rendering with its tokens. Start from {0}.
typedef struct {
    JinjaOutput output;
    Ints ids;
    ByteRanges ranges; // for each token, the bytes of the text that it stands for
} RenderedChat;

// Fills in the tokens from `output`. Only the template's own text can become a special token.
bool rendered_chat_encode(RenderedChat *chat, const Tokenizer *tokenizer);
size_t rendered_chat_token_at(const RenderedChat *chat, size_t offset); // the first token that ends after that byte
void rendered_chat_free(RenderedChat *chat);

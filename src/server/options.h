// How a server is set up, and the model that it serves.
#pragma once

#include "chat/tool_syntax.h"
#include "engine/job.h"
#include "schema/matcher.h"

enum { UNTIL_THE_END = INT32_MAX }; // as max_tokens: only an end token or the context stops the reply

typedef struct {
    const char *name;
    // The defaults, for a request that doesn't give its own.
    Sampling sampling;
    int64_t max_chat_tokens;
    int64_t max_text_tokens; // for /v1/completions

    // Set by served_model_prepare.
    const Tokenizer *tokenizer;
    int64_t context; // in tokens
    ChatFormat format;
    ToolSyntax tool_syntax;
    Vocabulary *vocabulary; // for masks
} ServedModel;

void served_model_prepare(ServedModel *served, const Tokenizer *tokenizer, int64_t context); // borrows the tokenizer
void served_model_free(ServedModel *served);

typedef struct {
    ServedModel served;
    const char *api_key;     // NULL for none
    const char *host;        // the name or address that the server listens on
    Strings allowed_hosts;   // further names that a request's Host may have
    Strings allowed_origins; // the sites whose pages may call the server
    int64_t body_limit;      // in bytes
    int64_t queue_limit;     // how many jobs may wait, beyond those that the batch holds
    double request_seconds;  // how long a request's headers and body may take to arrive
} ServerOptions;

void server_options_free(ServerOptions *options);

// Works out, once, what every request needs to know about the model.
#include "server/options.h"

void served_model_prepare(ServedModel *served, const Tokenizer *tokenizer, int64_t context) {
    served->tokenizer = tokenizer;
    served->context = context;
    served->format = chat_format_of(tokenizer);
    served->tool_syntax = tool_syntax_of(&served->format);
    served->vocabulary = vocabulary_new(tokenizer);
}

void served_model_free(ServedModel *served) {
    tool_syntax_free(&served->tool_syntax);
    vocabulary_free(served->vocabulary);
}

void server_options_free(ServerOptions *options) {
    served_model_free(&options->served);
    strings_free(&options->allowed_hosts);
    strings_free(&options->allowed_origins);
}

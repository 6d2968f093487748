// Works out the decoding rules that a tokenizer calls for. No other file of the engine knows of chats.
#include "engine/text_engine.h"

#include "chat/calculator_tool.h"
#include "chat/chat.h"

static void add_once(Ints *tokens, int32_t token) {
    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->items[i] == token) return;
    if (token >= 0) PUSH(tokens, token);
}

static void find_end_tokens(const Tokenizer *tokenizer, Ints *ends) {
    add_once(ends, chat_format_of(tokenizer).reply_end);
    // nanochat's models mark only the start of a document, so the start of the next is what ends one. That is also the
    // best guess for a model whose files name no end token.
    bool is_nanochats = tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_USER_START]) >= 0;
    if (is_nanochats || !tokenizer->end_tokens.count) add_once(ends, tokenizer->bos);
    for (size_t i = 0; i < tokenizer->end_tokens.count; i++) add_once(ends, tokenizer->end_tokens.items[i]);
}

Engine *text_engine_new(const Model *model, const Tokenizer *tokenizer, EngineOptions options) {
    if (!tokenizer) return engine_new(model, NULL, options);
    AUTO(ints_free) Ints end_tokens = {0};
    find_end_tokens(tokenizer, &end_tokens);
    DecodingRules rules = {
        .end_tokens = end_tokens,
        .accept = calculator_accept,
        .state = tokenizer,
        .pause_token = tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_PYTHON_END]),
    };
    return engine_new(model, &rules, options);
}

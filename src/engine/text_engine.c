// Works out the decoding rules that a tokenizer calls for. No other file of the engine knows of chats.
#include "engine/text_engine.h"

#include "chat/calculator_tool.h"
#include "chat/chat.h"

Engine *text_engine_new(const Model *model, const Tokenizer *tokenizer, EngineOptions options) {
    if (!tokenizer) return engine_new(model, NULL, options);
    DecodingRules rules = {
        .end_tokens = {tokenizer->bos, chat_format_of(tokenizer).reply_end},
        .accept = calculator_accept,
        .state = tokenizer,
        .pause_token = tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_PYTHON_END]),
    };
    return engine_new(model, &rules, options);
}

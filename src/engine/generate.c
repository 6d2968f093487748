#include "engine/generate.h"

#include "engine/calculator.h"

static bool is_token(const Tokenizer *tokenizer, int32_t id, SpecialToken special) {
    return tokenizer && tokenizer->special[special] == id;
}

// If the sequence has just closed a call that the calculator can answer, gives the tokens to force.
static bool answer_call(const Tokenizer *tokenizer, const Ints *sequence, Ints *forced) {
    size_t end = sequence->count - 1, begin = end;
    if (!is_token(tokenizer, sequence->items[end], TOKEN_PYTHON_END)) return true;
    while (begin && !tokenizer->tokens.items[sequence->items[begin - 1]].is_special) begin--;
    if (!begin || !is_token(tokenizer, sequence->items[begin - 1], TOKEN_PYTHON_START)) return true;
    AUTO(text_free) Text expression = {0};
    AUTO(text_free) Text result = {0};
    tokenizer_decode(tokenizer, sequence->items + begin, end - begin, &expression);
    if (tokenizer->special[TOKEN_OUTPUT_START] < 0 || tokenizer->special[TOKEN_OUTPUT_END] < 0 ||
        !calculate(text_slice(&expression), &result))
        return true;
    PUSH(forced, tokenizer->special[TOKEN_OUTPUT_START]);
    if (!tokenizer_encode(tokenizer, text_slice(&result), forced)) return false;
    PUSH(forced, tokenizer->special[TOKEN_OUTPUT_END]);
    return true;
}

bool generate(Decoder *decoder, Request request, Ints *sequence, Finish *finish) {
    if ((int64_t)sequence->count > request.context)
        return fail("the prompt has %zu tokens, and the model's context is %lld", sequence->count,
                    (long long)request.context);
    AUTO(ints_free) Ints forced = {0};
    size_t forced_at = 0;
    *finish = FINISH_LENGTH;
    for (int64_t made = 0; made < request.max_tokens && *finish == FINISH_LENGTH; made++) {
        int32_t token;
        if ((int64_t)sequence->count > request.context) {
            *finish = FINISH_CONTEXT;
            break;
        }
        if (forced_at < forced.count)
            token = forced.items[forced_at++];
        else if (!decoder_next(decoder, sequence, request.sampling, request.random, &token))
            return false;
        if (is_token(request.tokenizer, token, TOKEN_ASSISTANT_END) || is_token(request.tokenizer, token, TOKEN_BOS)) {
            *finish = FINISH_STOP;
            break;
        }
        PUSH(sequence, token);
        if (!answer_call(request.tokenizer, sequence, &forced)) return false;
        if (request.on_token && !request.on_token(request.listener, token)) *finish = FINISH_CANCELLED;
    }
    return true;
}

void reply_text_add(ReplyText *reply, int32_t token, Text *out) {
    const Tokenizer *tokenizer = reply->tokenizer;
    Slice bytes = tokenizer->tokens.items[token].bytes;
    bool starts_output = is_token(tokenizer, token, TOKEN_OUTPUT_START);
    if (reply->state == AFTER_CALL) {
        text_add(&reply->pending, starts_output ? "=" : ">>");
        reply->state = starts_output ? IN_CALL : IN_TEXT;
        if (starts_output) bytes.size = 0;
    }
    if (is_token(tokenizer, token, TOKEN_PYTHON_START) && reply->state == IN_TEXT) {
        bytes = slice_of("<<");
        reply->state = IN_CALL;
    } else if (is_token(tokenizer, token, TOKEN_PYTHON_END) && reply->state == IN_CALL) {
        bytes.size = 0;
        reply->state = AFTER_CALL;
    } else if (is_token(tokenizer, token, TOKEN_OUTPUT_END) && reply->state == IN_CALL) {
        bytes = slice_of(">>");
        reply->state = IN_TEXT;
    }
    text_append(&reply->pending, bytes.data, bytes.size);
    utf8_drain(&reply->pending, false, out);
}

void reply_text_finish(ReplyText *reply, Text *out) {
    if (reply->state != IN_TEXT) text_add(&reply->pending, ">>");
    utf8_drain(&reply->pending, true, out);
    text_free(&reply->pending);
    reply->state = IN_TEXT;
}

#include "chat/reply.h"

#include "chat/calculator.h"
#include "chat/conversation.h"

enum { MAX_CALL_BYTES = 1024 };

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

static bool has_calculator(const Tokenizer *tokenizer) {
    for (SpecialToken token = TOKEN_PYTHON_START; token <= TOKEN_OUTPUT_END; token++)
        if (tokenizer->special[token] < 0) return false;
    return true;
}

bool add_call_result(const Tokenizer *tokenizer, Slice expression, Ints *ids) {
    AUTO(text_free) Text result = {0};
    return !has_calculator(tokenizer) || !calculate(expression, &result) ||
           render_between(tokenizer, TOKEN_OUTPUT_START, text_slice(&result), ids);
}

// The size of the call that the text begins with, or 0.
static size_t call_at(Slice text, Slice *expression) {
    const char *end = text.size > 2 && !memcmp(text.data, "<<", 2)
                          ? memmem(text.data, MIN(text.size, MAX_CALL_BYTES), ">>", 2)
                          : NULL;
    const char *equals = end ? memrchr(text.data, '=', end - text.data) : NULL;
    if (!equals) return 0;
    *expression = (Slice){text.data + 2, equals - text.data - 2};
    AUTO(text_free) Text result = {0};
    bool is_call =
        calculate(*expression, &result) && slice_equal(text_slice(&result), (Slice){equals + 1, end - equals - 1});
    return is_call ? end + 2 - text.data : 0;
}

bool reply_tokens(const Tokenizer *tokenizer, Slice text, Ints *ids) {
    size_t done = 0;
    for (size_t at = 0; at < text.size && has_calculator(tokenizer); at = MAX(at + 1, done)) {
        Slice expression;
        size_t size = call_at((Slice){text.data + at, text.size - at}, &expression);
        if (!size) continue;
        if (!tokenizer_encode(tokenizer, (Slice){text.data + done, at - done}, ids) ||
            !render_between(tokenizer, TOKEN_PYTHON_START, expression, ids) ||
            !add_call_result(tokenizer, expression, ids))
            return false;
        done = at + size;
    }
    return tokenizer_encode(tokenizer, (Slice){text.data + done, text.size - done}, ids);
}

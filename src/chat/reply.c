// Converts between a reply's tokens and the text that is shown for them.
#include "chat/reply.h"

#include "chat/calculator.h"
#include "chat/calculator_tool.h"

#define CALL_OPEN "<<"
#define CALL_CLOSE ">>"
enum { MARK_BYTES = 2 }; // of either
enum { MAX_CALL_BYTES = 1024 };

// The bytes to show for a token. It moves the state on.
static Slice shown_bytes(ReplyText *reply, int32_t token) {
    const Tokenizer *tokenizer = reply->tokenizer;
    if (reply->state == IN_TEXT && is_special_token(tokenizer, token, TOKEN_PYTHON_START)) {
        reply->state = IN_CALL;
        return slice_of(CALL_OPEN);
    }
    if (reply->state == IN_CALL && is_special_token(tokenizer, token, TOKEN_PYTHON_END)) {
        reply->state = AFTER_CALL;
        return slice_of("");
    }
    if (reply->state == AFTER_CALL && is_special_token(tokenizer, token, TOKEN_OUTPUT_START)) {
        reply->state = IN_CALL;
        return slice_of("=");
    }
    if (reply->state == IN_CALL && is_special_token(tokenizer, token, TOKEN_OUTPUT_END)) {
        reply->state = IN_TEXT;
        return slice_of(CALL_CLOSE);
    }
    return tokenizer_bytes(tokenizer, token);
}

void reply_text_add(ReplyText *reply, int32_t token, Text *out) {
    if (reply->state == AFTER_CALL && !is_special_token(reply->tokenizer, token, TOKEN_OUTPUT_START)) {
        text_add(&reply->pending, CALL_CLOSE); // the call got no output
        reply->state = IN_TEXT;
    }
    Slice bytes = shown_bytes(reply, token);
    text_append(&reply->pending, bytes.data, bytes.size);
    utf8_drain(&reply->pending, false, out);
}

void reply_text_finish(ReplyText *reply, Text *out) {
    if (reply->state != IN_TEXT) text_add(&reply->pending, CALL_CLOSE);
    utf8_drain(&reply->pending, true, out);
    text_free(&reply->pending);
    reply->state = IN_TEXT;
}

typedef struct {
    Slice expression, output;
    size_t size; // from "<<" to ">>", both included
} ShownCall;

// Whether the text begins with a call and the calculator's own output for it.
static bool starts_with_call(Slice text, ShownCall *call) {
    if (text.size <= MARK_BYTES || memcmp(text.data, CALL_OPEN, MARK_BYTES) != 0) return false;
    const char *begin = text.data + MARK_BYTES;
    const char *end = memmem(text.data, MIN(text.size, MAX_CALL_BYTES), CALL_CLOSE, MARK_BYTES);
    if (!end) return false;
    const char *equals = memrchr(begin, '=', (size_t)(end - begin));
    if (!equals) return false;
    *call = (ShownCall){.expression = {begin, (size_t)(equals - begin)},
                        .output = {equals + 1, (size_t)(end - equals - 1)},
                        .size = (size_t)(end - text.data) + MARK_BYTES};
    AUTO(text_free) Text result = {0};
    return calculate(call->expression, &result) && slice_equal(text_slice(&result), call->output);
}

void conversation_add_shown_reply(Conversation *conversation, const Tokenizer *tokenizer, Slice text) {
    if (!has_calculator_tokens(tokenizer)) {
        conversation_add(conversation, ROLE_ASSISTANT, text);
        return;
    }
    Message *reply = conversation_add_empty(conversation, ROLE_ASSISTANT);
    size_t added = 0; // bytes of the text that are in parts
    size_t at = 0;
    while (at < text.size) {
        ShownCall call;
        if (!starts_with_call((Slice){text.data + at, text.size - at}, &call)) {
            at++;
            continue;
        }
        message_add_part(reply, PART_TEXT, (Slice){text.data + added, at - added});
        message_add_part(reply, PART_CALCULATOR_CALL, call.expression);
        message_add_part(reply, PART_CALCULATOR_OUTPUT, call.output);
        at += call.size;
        added = at;
    }
    message_add_part(reply, PART_TEXT, (Slice){text.data + added, text.size - added});
}

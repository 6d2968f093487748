#include "server/logprobs.h"

#include <math.h>

static json_t *logprob_number(float logprob) {
    return json_real(isfinite(logprob) ? logprob : -9999);
} // JSON has no -inf

static json_t *token_text(const Tokenizer *tokenizer, int32_t token) {
    AUTO(text_free) Text text = {0};
    tokenizer_decode(tokenizer, &token, 1, &text);
    return json_stringn(text_slice(&text).data, text.count);
}

static json_t *chat_entry(const Tokenizer *tokenizer, int32_t token, float logprob) {
    Slice bytes = tokenizer->tokens.items[token].bytes;
    json_t *list = json_array();
    for (size_t i = 0; i < bytes.size; i++) json_array_append_new(list, json_integer((unsigned char)bytes.data[i]));
    return json_pack("{s:o, s:o, s:o}", "token", token_text(tokenizer, token), "logprob", logprob_number(logprob),
                     "bytes", list);
}

void add_chat_logprob(json_t **logprobs, TokenLogprobs entry) {
    if (!*logprobs) *logprobs = json_pack("{s:[], s:n}", "content", "refusal");
    json_t *object = chat_entry(entry.tokenizer, entry.token, entry.logprobs->logprob), *top = json_array();
    for (int64_t i = 0; i < entry.top_logprobs; i++)
        json_array_append_new(
            top, chat_entry(entry.tokenizer, (int32_t)entry.logprobs->top[i].token, entry.logprobs->top[i].logprob));
    json_object_set_new(object, "top_logprobs", top);
    json_array_append_new(json_object_get(*logprobs, "content"), object);
}

// A token that is no text by itself is named by its bytes, as a key must be valid and tell it from the others.
static char *token_key(const Tokenizer *tokenizer, int32_t token) {
    Slice bytes = tokenizer->tokens.items[token].bytes;
    if (utf8_valid_prefix(bytes) == bytes.size && !memchr(bytes.data, 0, bytes.size))
        return format_string("%.*s", (int)bytes.size, bytes.data);
    Text key = {0};
    text_add(&key, "bytes:");
    for (size_t i = 0; i < bytes.size; i++) text_printf(&key, "\\x%02x", (unsigned char)bytes.data[i]);
    return key.items;
}

void add_text_logprob(json_t **logprobs, TokenLogprobs entry) {
    if (!*logprobs)
        *logprobs = json_pack("{s:[], s:[], s:[], s:[]}", "tokens", "token_logprobs", "top_logprobs", "text_offset");
    json_t *top = json_object();
    for (int64_t i = 0; i < entry.top_logprobs; i++) {
        AUTO_FREE char *key = token_key(entry.tokenizer, (int32_t)entry.logprobs->top[i].token);
        json_object_set_new(top, key, logprob_number(entry.logprobs->top[i].logprob));
    }
    AUTO_FREE char *own = token_key(entry.tokenizer, entry.token);
    json_object_set_new(top, own, logprob_number(entry.logprobs->logprob));
    json_array_append_new(json_object_get(*logprobs, "tokens"), json_string(own));
    json_array_append_new(json_object_get(*logprobs, "token_logprobs"), logprob_number(entry.logprobs->logprob));
    json_array_append_new(json_object_get(*logprobs, "top_logprobs"), top);
    json_array_append_new(json_object_get(*logprobs, "text_offset"), json_integer(entry.offset));
}

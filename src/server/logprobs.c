// Builds the "logprobs" member of a choice, a token at a time.
#include "server/logprobs.h"

#include <math.h>

static const double MINUS_INFINITY_IN_JSON = -9999; // JSON has only finite numbers

static json_t *logprob_number(float logprob) { return json_real(isfinite(logprob) ? logprob : MINUS_INFINITY_IN_JSON); }

// Takes over `value`.
static void append_to(json_t *object, const char *list_name, json_t *value) {
    json_array_append_new(json_object_get(object, list_name), value);
}

// ---- For /v1/chat/completions ----

static json_t *token_text(const Tokenizer *tokenizer, int32_t token) {
    AUTO(text_free) Text text = {0};
    tokenizer_decode(tokenizer, &token, 1, &text);
    return json_stringn(text_slice(&text).data, text.count);
}

static json_t *token_bytes(const Tokenizer *tokenizer, int32_t token) {
    Slice bytes = tokenizer_bytes(tokenizer, token);
    json_t *list = json_array();
    for (size_t i = 0; i < bytes.size; i++) json_array_append_new(list, json_integer((unsigned char)bytes.data[i]));
    return list;
}

static json_t *token_object(const Tokenizer *tokenizer, int32_t token, float logprob) {
    json_t *object = json_object();
    json_object_set_new(object, "token", token_text(tokenizer, token));
    json_object_set_new(object, "logprob", logprob_number(logprob));
    json_object_set_new(object, "bytes", token_bytes(tokenizer, token));
    return object;
}

void add_chat_logprob(json_t **logprobs, TokenLogprobs entry) {
    if (!*logprobs) *logprobs = json_pack("{s:[], s:n}", "content", "refusal");
    json_t *top = json_array();
    for (int64_t i = 0; i < entry.top_logprobs; i++) {
        int32_t token = (int32_t)entry.logprobs->top[i].token;
        json_array_append_new(top, token_object(entry.tokenizer, token, entry.logprobs->top[i].logprob));
    }
    json_t *chosen = token_object(entry.tokenizer, entry.token, entry.logprobs->logprob);
    json_object_set_new(chosen, "top_logprobs", top);
    append_to(*logprobs, "content", chosen);
}

// ---- For /v1/completions ----

// Here tokens are the keys of an object, so each must be valid UTF-8 and differ from the others. A token that is not
// text by itself, such as half of a character, is spelled as in "bytes:\xe2\x80". The caller frees the key.
static char *token_key(const Tokenizer *tokenizer, int32_t token) {
    Slice bytes = tokenizer_bytes(tokenizer, token);
    bool is_text = utf8_valid_prefix(bytes) == bytes.size && !memchr(bytes.data, '\0', bytes.size);
    if (is_text) return format_string("%.*s", (int)bytes.size, bytes.data);
    Text key = {0};
    text_add(&key, "bytes:");
    for (size_t i = 0; i < bytes.size; i++) text_printf(&key, "\\x%02x", (unsigned char)bytes.data[i]);
    return key.items;
}

// The chosen token is always listed, even if it is not among the likeliest.
static json_t *likeliest_by_key(TokenLogprobs entry, const char *chosen_key) {
    json_t *top = json_object();
    for (int64_t i = 0; i < entry.top_logprobs; i++) {
        AUTO_FREE char *key = token_key(entry.tokenizer, (int32_t)entry.logprobs->top[i].token);
        if (!json_object_get(top, key)) json_object_set_new(top, key, logprob_number(entry.logprobs->top[i].logprob));
    }
    // Two tokens can have the same text. The likelier keeps the key, or the other would pass for the greedy choice.
    if (!json_object_get(top, chosen_key))
        json_object_set_new(top, chosen_key, logprob_number(entry.logprobs->logprob));
    return top;
}

void add_text_logprob(json_t **logprobs, TokenLogprobs entry) {
    if (!*logprobs)
        *logprobs = json_pack("{s:[], s:[], s:[], s:[]}", "tokens", "token_logprobs", "top_logprobs", "text_offset");
    AUTO_FREE char *key = token_key(entry.tokenizer, entry.token);
    append_to(*logprobs, "tokens", json_string(key));
    append_to(*logprobs, "token_logprobs", entry.logprobs ? logprob_number(entry.logprobs->logprob) : json_null());
    append_to(*logprobs, "top_logprobs", entry.logprobs ? likeliest_by_key(entry, key) : json_null());
    append_to(*logprobs, "text_offset", json_integer(entry.offset));
}

// Ids to text. A token may hold part of a character, so the bytes are joined first and checked as UTF-8 afterwards.
#include "tokenizer/tokenizer.h"

void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, Text *out) {
    AUTO(text_free) Text bytes = {0};
    for (size_t i = 0; i < count; i++) {
        Slice token = tokenizer_bytes(tokenizer, ids[i]);
        text_append(&bytes, token.data, token.size);
    }
    text_add(out, ""); // so that `out->items` is a string even with no ids
    utf8_drain(&bytes, true, out);
}

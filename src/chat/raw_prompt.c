// Encodes raw prompts, and tells their start tokens from their text.
#include "chat/raw_prompt.h"

bool encode_raw_prompt(const Tokenizer *tokenizer, Slice text, Ints *ids) {
    size_t count_before = ids->count;
    if (!tokenizer_encode_prompt(tokenizer, text, ids)) return false;
    if (ids->count == count_before) PUSH(ids, tokenizer->bos);
    return true;
}

size_t count_start_tokens(const Tokenizer *tokenizer, const int32_t *ids, size_t count) {
    if (count == 1 && ids[0] == tokenizer->bos) return 1;
    const Ints *start = &tokenizer->post_processor.before;
    size_t matched = 0;
    while (matched < MIN(count, start->count) && ids[matched] == start->items[matched]) matched++;
    return matched;
}

// Builds a tokenizer's vocabulary and merges, and looks tokens up in them.
#include "tokenizer/tokenizer.h"

#include "tokenizer/special_tokens.h"

static int32_t index_find(const TokenIndex *index, Slice bytes) {
    int32_t entry = string_table_find(&index->bytes, bytes);
    return entry < 0 ? -1 : index->ids.items[entry];
}

// Returns the entry for these bytes. One that is already there keeps its id.
static size_t index_add(TokenIndex *index, Slice bytes, int32_t id) {
    size_t entry = string_table_add(&index->bytes, bytes);
    if (entry == index->ids.count) PUSH(&index->ids, id);
    return entry;
}

static void index_free(TokenIndex *index) {
    string_table_free(&index->bytes);
    ints_free(&index->ids);
}

int32_t tokenizer_find(const Tokenizer *tokenizer, Slice bytes) { return index_find(&tokenizer->ordinary, bytes); }

int32_t tokenizer_special_named(const Tokenizer *tokenizer, const char *name) {
    return index_find(&tokenizer->special, slice_of(name));
}

Tokenizer *tokenizer_new(void) {
    Tokenizer *tokenizer = NEW(Tokenizer, 1);
    tokenizer->ignore_merges = true;
    return tokenizer;
}

void tokenizer_add_pattern(Tokenizer *tokenizer, const char *pattern) {
    PUSH(&tokenizer->pre_tokenizer.patterns, format_string("%s", pattern));
}

static bool add_special(Tokenizer *tokenizer, Slice name, int32_t id) {
    if (utf8_valid_prefix(name) < name.size || memchr(name.data, 0, name.size))
        return fail("the name of special token %d is not UTF-8 text", id);
    index_add(&tokenizer->special, name, id);
    Slice copy = {arena_duplicate(&tokenizer->arena, name.data, name.size), name.size};
    PUSH(&tokenizer->tokens, (Token){.bytes = copy, .is_special = true});
    return true;
}

static bool add_ordinary(Tokenizer *tokenizer, Slice bytes, int32_t id) {
    TokenIndex *index = &tokenizer->ordinary;
    size_t entry = index_add(index, bytes, id);
    if (index->ids.items[entry] != id) return fail("tokens %d and %d are the same", index->ids.items[entry], id);
    PUSH(&tokenizer->tokens, (Token){.bytes = index->bytes.keys.items[entry]});
    return true;
}

bool tokenizer_add(Tokenizer *tokenizer, Slice bytes, bool is_special) {
    int32_t id = tokenizer_size(tokenizer);
    if (!bytes.size) return fail("token %d is empty", id);
    if (id == MAX_VOCAB_SIZE) return fail("it has more than the limit of %d tokens", MAX_VOCAB_SIZE);
    tokenizer->vocab_bytes += bytes.size;
    if (tokenizer->vocab_bytes > MAX_VOCAB_BYTES)
        return fail("its tokens together are longer than the limit of %d bytes", MAX_VOCAB_BYTES);
    return is_special ? add_special(tokenizer, bytes, id) : add_ordinary(tokenizer, bytes, id);
}

bool tokenizer_add_merge(Tokenizer *tokenizer, int64_t left, int64_t right) {
    int32_t size = tokenizer_size(tokenizer);
    if (left < 0 || left >= size || right < 0 || right >= size) return fail("it joins unknown tokens");
    int32_t pair[] = {(int32_t)left, (int32_t)right};
    Slice key = {(const char *)pair, sizeof pair};
    if (string_table_find(&tokenizer->merges, key) >= 0) return true; // a merge listed twice keeps its first rank

    AUTO(text_free) Text joined = {0};
    for (int side = 0; side < 2; side++) {
        Slice bytes = tokenizer_bytes(tokenizer, pair[side]);
        text_append(&joined, bytes.data, bytes.size);
    }
    int32_t merged = tokenizer_find(tokenizer, text_slice(&joined));
    if (merged < 0) return fail("its result is not a token");
    string_table_add(&tokenizer->merges, key);
    PUSH(&tokenizer->merged_ids, merged);
    return true;
}

// tiktoken needs a token for every byte. A vocabulary from Transformers may lack some.
static bool find_byte_ids(Tokenizer *tokenizer) {
    for (int byte = 0; byte < 256; byte++) {
        char character = (char)byte;
        tokenizer->byte_ids[byte] = tokenizer_find(tokenizer, (Slice){&character, 1});
        if (tokenizer->byte_ids[byte] < 0 && !tokenizer->has_merges)
            return fail("it has no token for the byte 0x%02x", byte);
    }
    return true;
}

bool tokenizer_finish(Tokenizer *tokenizer) {
    if (!find_byte_ids(tokenizer)) return false;
    tokenizer->bos = tokenizer_special_named(tokenizer, SPECIAL_TOKEN_NAMES[TOKEN_BOS]);
    if (tokenizer->bos < 0) tokenizer->bos = tokenizer_special_named(tokenizer, "<|endoftext|>");
    if (tokenizer->bos < 0) return fail("it has neither <|bos|> nor <|endoftext|>");
    if (tokenizer->chat_template && strlen(tokenizer->chat_template) > MAX_TEMPLATE_BYTES)
        return fail("its chat template is longer than the limit of %d bytes", MAX_TEMPLATE_BYTES);
    return pre_tokenizer_compile(&tokenizer->pre_tokenizer);
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (!tokenizer) return;
    pre_tokenizer_free(&tokenizer->pre_tokenizer);
    free(tokenizer->tokens.items);
    index_free(&tokenizer->ordinary);
    index_free(&tokenizer->special);
    string_table_free(&tokenizer->merges);
    ints_free(&tokenizer->merged_ids);
    free(tokenizer->chat_template);
    json_decref(tokenizer->transformers_settings);
    arena_free(&tokenizer->arena);
    free(tokenizer);
}

// Stored checkpoints hold this hash, so the bytes that go into it must never change.
Fingerprint tokenizer_fingerprint(const Tokenizer *tokenizer) {
    AUTO(text_free) Text hashed = {0};
    const Strings *patterns = &tokenizer->pre_tokenizer.patterns;
    for (size_t i = 0; i < patterns->count; i++) text_add(&hashed, patterns->items[i]);
    for (size_t rank = 0; rank < tokenizer->merged_ids.count; rank++)
        text_append(&hashed, tokenizer_merge_at(tokenizer, rank), 2 * sizeof(int32_t));
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        Token token = tokenizer->tokens.items[id];
        uint32_t size_and_kind = (uint32_t)token.bytes.size * 2 + (token.is_special ? 1 : 0);
        text_append(&hashed, &size_and_kind, sizeof size_and_kind);
        text_append(&hashed, token.bytes.data, token.bytes.size);
    }
    return fingerprint_of(text_slice(&hashed));
}

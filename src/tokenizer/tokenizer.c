#include "tokenizer/tokenizer.h"

#include "base/heap.h"

const char *const SPECIAL_TOKEN_NAMES[SPECIAL_TOKEN_COUNT] = {
    "<|bos|>",          "<|user_start|>", "<|user_end|>",     "<|assistant_start|>", "<|assistant_end|>",
    "<|python_start|>", "<|python_end|>", "<|output_start|>", "<|output_end|>",
};

Tokenizer *tokenizer_new(const char *pattern) {
    Tokenizer *tokenizer = NEW(Tokenizer, 1);
    tokenizer->pattern = format_string("%s", pattern);
    for (int i = 0; i < SPECIAL_TOKEN_COUNT; i++) tokenizer->special[i] = -1;
    return tokenizer;
}

bool tokenizer_add(Tokenizer *tokenizer, Slice bytes, bool is_special) {
    int32_t id = tokenizer_size(tokenizer);
    if (!bytes.size) return fail("token %d is empty", id);
    if (id == MAX_VOCAB_SIZE) return fail("it has more than %d tokens", MAX_VOCAB_SIZE);
    if (is_special) {
        if (utf8_valid_prefix(bytes) < bytes.size) return fail("the name of special token %d is not UTF-8", id);
        bytes.data = arena_duplicate(&tokenizer->arena, bytes.data, bytes.size);
        for (int i = 0; i < SPECIAL_TOKEN_COUNT; i++)
            if (slice_equal(bytes, slice_of(SPECIAL_TOKEN_NAMES[i]))) tokenizer->special[i] = id;
    } else {
        size_t index = string_table_add(&tokenizer->ordinary, bytes);
        if (index < tokenizer->ordinary_ids.count)
            return fail("tokens %d and %d are the same", tokenizer->ordinary_ids.items[index], id);
        PUSH(&tokenizer->ordinary_ids, id);
        bytes = tokenizer->ordinary.keys.items[index];
    }
    PUSH(&tokenizer->tokens, (Token){bytes, is_special});
    return true;
}

static int32_t find_token(const Tokenizer *tokenizer, Slice bytes) {
    int32_t index = string_table_find(&tokenizer->ordinary, bytes);
    return index < 0 ? -1 : tokenizer->ordinary_ids.items[index];
}

bool tokenizer_finish(Tokenizer *tokenizer) {
    for (int byte = 0; byte < 256; byte++) {
        tokenizer->byte_ids[byte] = find_token(tokenizer, (Slice){&(char){(char)byte}, 1});
        if (tokenizer->byte_ids[byte] < 0) return fail("it has no token for the byte 0x%02x", byte);
    }
    if (tokenizer->special[TOKEN_BOS] < 0) return fail("it has no %s token", SPECIAL_TOKEN_NAMES[TOKEN_BOS]);
    tokenizer->splitter = splitter_new(tokenizer->pattern);
    return tokenizer->splitter;
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (!tokenizer) return;
    free(tokenizer->pattern);
    splitter_free(tokenizer->splitter);
    free(tokenizer->tokens.items);
    string_table_free(&tokenizer->ordinary);
    ints_free(&tokenizer->ordinary_ids);
    arena_free(&tokenizer->arena);
    free(tokenizer);
}

Fingerprint tokenizer_fingerprint(const Tokenizer *tokenizer) {
    AUTO(text_free) Text all = {0};
    text_add(&all, tokenizer->pattern);
    for (size_t id = 0; id < tokenizer->tokens.count; id++) {
        Token token = tokenizer->tokens.items[id];
        text_append(&all, &(uint32_t){(uint32_t)token.bytes.size * 2 + token.is_special}, 4);
        text_append(&all, token.bytes.data, token.bytes.size);
    }
    return fingerprint_of(text_slice(&all));
}

// A token in the making, kept at the index of its first byte.
typedef struct {
    int32_t id; // -1 once it has been merged into the one before
    int64_t previous, next;
} Part;

typedef struct {
    const Tokenizer *tokenizer;
    Ints *ids;
    ARRAY(Part) parts;
    Heap merges; // (rank, first byte, end): the leftmost of the lowest rank goes first
} Encoder;

static void offer_merge(Encoder *encoder, Slice piece, int64_t first) {
    const Part *parts = encoder->parts.items;
    if (first < 0 || parts[first].next == (int64_t)piece.size) return;
    int64_t end = parts[parts[first].next].next;
    int32_t id = find_token(encoder->tokenizer, (Slice){piece.data + first, (size_t)(end - first)});
    if (id >= 0) heap_push(&encoder->merges, (HeapEntry){id, first, end});
}

// A queue keeps a piece of a million letters from taking quadratic time.
static void encode_piece(void *context, Slice piece) {
    Encoder *encoder = context;
    int32_t whole = find_token(encoder->tokenizer, piece);
    if (whole >= 0) {
        PUSH(encoder->ids, whole);
        return;
    }
    int64_t size = (int64_t)piece.size;
    RESERVE(&encoder->parts, piece.size);
    Part *parts = encoder->parts.items;
    for (int64_t at = 0; at < size; at++)
        parts[at] = (Part){encoder->tokenizer->byte_ids[(unsigned char)piece.data[at]], at - 1, at + 1};
    for (int64_t at = 0; at < size; at++) offer_merge(encoder, piece, at);
    while (encoder->merges.count) {
        HeapEntry merge = heap_pop(&encoder->merges);
        Part *left = &parts[merge.tie];
        if (left->id < 0 || left->next == size || parts[left->next].next != merge.payload) continue; // out of date
        parts[left->next].id = -1;
        left->id = (int32_t)merge.key;
        left->next = merge.payload;
        if (left->next < size) parts[left->next].previous = merge.tie;
        offer_merge(encoder, piece, left->previous);
        offer_merge(encoder, piece, merge.tie);
    }
    for (int64_t at = 0; at < size; at = parts[at].next) PUSH(encoder->ids, parts[at].id);
}

bool tokenizer_encode(const Tokenizer *tokenizer, Slice text, Ints *ids) {
    Encoder encoder = {.tokenizer = tokenizer, .ids = ids};
    bool ok = splitter_run(tokenizer->splitter, text, encode_piece, &encoder);
    free(encoder.parts.items);
    free(encoder.merges.items);
    return ok;
}

void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, Text *out) {
    AUTO(text_free) Text bytes = {0};
    for (size_t i = 0; i < count; i++) {
        Slice token = tokenizer->tokens.items[ids[i]].bytes;
        text_append(&bytes, token.data, token.size);
    }
    text_add(out, "");
    utf8_drain(&bytes, true, out);
}

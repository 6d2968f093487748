#include "tokenizer/tokenizer.h"

#include <stdatomic.h>

#include "base/heap.h"
#include "os/memory_info.h"
#include "os/progress.h"
#include "tokenizer/chat_template.h"

enum { MAX_PATTERNS = 32, MAX_PIECE_BYTES = 16 << 20 }; // merging takes some 50 bytes for each of a piece's

const char *const SPECIAL_TOKEN_NAMES[SPECIAL_TOKEN_COUNT] = {
    "<|bos|>",          "<|user_start|>", "<|user_end|>",     "<|assistant_start|>", "<|assistant_end|>",
    "<|python_start|>", "<|python_end|>", "<|output_start|>", "<|output_end|>",
};

Tokenizer *tokenizer_new(void) {
    Tokenizer *tokenizer = NEW(Tokenizer, 1);
    tokenizer->ignore_merges = true;
    for (int i = 0; i < SPECIAL_TOKEN_COUNT; i++) tokenizer->special[i] = -1;
    return tokenizer;
}

void tokenizer_add_pattern(Tokenizer *tokenizer, const char *pattern) {
    PUSH(&tokenizer->patterns, format_string("%s", pattern));
}

bool tokenizer_add(Tokenizer *tokenizer, Slice bytes, bool is_special) {
    int32_t id = tokenizer_size(tokenizer);
    if (!bytes.size) return fail("token %d is empty", id);
    if (id == MAX_VOCAB_SIZE) return fail("it has more than the limit of %d tokens", MAX_VOCAB_SIZE);
    tokenizer->vocab_bytes += bytes.size;
    if (tokenizer->vocab_bytes > MAX_VOCAB_BYTES)
        return fail("its tokens together are longer than the limit of %d bytes", MAX_VOCAB_BYTES);
    if (is_special) {
        if (utf8_valid_prefix(bytes) < bytes.size || memchr(bytes.data, 0, bytes.size))
            return fail("the name of special token %d is not UTF-8 text", id);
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

bool tokenizer_add_merge(Tokenizer *tokenizer, int64_t left, int64_t right) {
    if ((uint64_t)left >= tokenizer->tokens.count || (uint64_t)right >= tokenizer->tokens.count)
        return fail("it joins unknown tokens");
    int32_t pair[] = {(int32_t)left, (int32_t)right};
    Slice key = {(const char *)pair, sizeof pair};
    if (string_table_find(&tokenizer->merges, key) >= 0) return true;
    AUTO(text_free) Text joined = {0};
    for (int side = 0; side < 2; side++)
        text_append(&joined, tokenizer->tokens.items[pair[side]].bytes.data,
                    tokenizer->tokens.items[pair[side]].bytes.size);
    int32_t merged = find_token(tokenizer, text_slice(&joined));
    if (merged < 0) return fail("its result is not a token");
    string_table_add(&tokenizer->merges, key);
    PUSH(&tokenizer->merged_ids, merged);
    return true;
}

int32_t tokenizer_special_named(const Tokenizer *tokenizer, const char *name) {
    for (int32_t id = 0; id < tokenizer_size(tokenizer); id++)
        if (tokenizer->tokens.items[id].is_special && !strcmp(tokenizer->tokens.items[id].bytes.data, name)) return id;
    return -1;
}

bool tokenizer_finish(Tokenizer *tokenizer) {
    for (int byte = 0; byte < 256; byte++) {
        tokenizer->byte_ids[byte] = find_token(tokenizer, (Slice){&(char){(char)byte}, 1});
        if (tokenizer->byte_ids[byte] < 0 && !tokenizer->has_merges)
            return fail("it has no token for the byte 0x%02x", byte);
    }
    if (tokenizer->special[TOKEN_BOS] < 0)
        tokenizer->special[TOKEN_BOS] = tokenizer_special_named(tokenizer, "<|endoftext|>");
    if (tokenizer->special[TOKEN_BOS] < 0) return fail("it has neither <|bos|> nor <|endoftext|>");
    if (tokenizer->patterns.count > MAX_PATTERNS)
        return fail("it has more than the limit of %d patterns", MAX_PATTERNS);
    if (tokenizer->chat_template && strlen(tokenizer->chat_template) > MAX_TEMPLATE_BYTES)
        return fail("its chat template is longer than the limit of %d bytes", MAX_TEMPLATE_BYTES);
    choose_chat_style(tokenizer);
    tokenizer->splitters = NEW(Splitter *, tokenizer->patterns.count + 1);
    for (size_t i = 0; i < tokenizer->patterns.count; i++) {
        tokenizer->splitters[i] = splitter_new(tokenizer->patterns.items[i]);
        if (!tokenizer->splitters[i]) return false;
    }
    return tokenizer->patterns.count || fail("it has no pattern to split text by");
}

void tokenizer_free(Tokenizer *tokenizer) {
    if (!tokenizer) return;
    for (size_t i = 0; tokenizer->splitters && tokenizer->splitters[i]; i++) splitter_free(tokenizer->splitters[i]);
    free(tokenizer->splitters);
    strings_free(&tokenizer->patterns);
    string_table_free(&tokenizer->merges);
    ints_free(&tokenizer->merged_ids);
    free(tokenizer->chat_template);
    free(tokenizer->default_system);
    free(tokenizer->tokens.items);
    string_table_free(&tokenizer->ordinary);
    ints_free(&tokenizer->ordinary_ids);
    arena_free(&tokenizer->arena);
    free(tokenizer);
}

Fingerprint tokenizer_fingerprint(const Tokenizer *tokenizer) {
    AUTO(text_free) Text all = {0};
    for (size_t i = 0; i < tokenizer->patterns.count; i++) text_add(&all, tokenizer->patterns.items[i]);
    for (size_t rank = 0; rank < tokenizer->merged_ids.count; rank++)
        text_append(&all, tokenizer_merge_at(tokenizer, rank), 2 * sizeof(int32_t));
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
    Splitter *const *stage; // the next to apply
    bool failed;
    Text kept;
    ARRAY(Part) parts;
    Heap merges; // (rank, first byte, end): the leftmost of the lowest rank goes first
} Encoder;

static void offer_merge(Encoder *encoder, Slice piece, int64_t first) {
    const Part *parts = encoder->parts.items;
    if (first < 0 || parts[first].next == (int64_t)piece.size) return;
    int64_t end = parts[parts[first].next].next;
    const Tokenizer *tokenizer = encoder->tokenizer;
    int32_t pair[] = {parts[first].id, parts[parts[first].next].id};
    int32_t rank = tokenizer->has_merges
                       ? string_table_find(&tokenizer->merges, (Slice){(const char *)pair, sizeof pair})
                       : find_token(tokenizer, (Slice){piece.data + first, (size_t)(end - first)});
    if (rank >= 0) heap_push(&encoder->merges, (HeapEntry){rank, first, end});
}

// Transformers leaves out the bytes that a vocabulary lacks, and so must we to give the same ids.
static Slice encodable_part(Encoder *encoder, Slice piece) {
    static atomic_bool has_said;
    encoder->kept.count = 0;
    for (size_t i = 0; i < piece.size; i++) {
        unsigned char byte = (unsigned char)piece.data[i];
        if (encoder->tokenizer->byte_ids[byte] >= 0)
            PUSH(&encoder->kept, (char)byte);
        else if (!atomic_exchange(&has_said, true))
            note("This tokenizer has no token for the byte 0x%02x, so such bytes are left out", byte);
    }
    return text_slice(&encoder->kept);
}

// A queue keeps a piece of a million letters from taking quadratic time.
static void encode_piece(Encoder *encoder, Slice piece) {
    const Tokenizer *tokenizer = encoder->tokenizer;
    int32_t whole = tokenizer->ignore_merges ? find_token(tokenizer, piece) : -1;
    if (whole >= 0) {
        PUSH(encoder->ids, whole);
        return;
    }
    if (tokenizer->has_merges) piece = encodable_part(encoder, piece);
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
        left->id = tokenizer->has_merges ? tokenizer->merged_ids.items[merge.key] : (int32_t)merge.key;
        left->next = merge.payload;
        if (left->next < size) parts[left->next].previous = merge.tie;
        offer_merge(encoder, piece, left->previous);
        offer_merge(encoder, piece, merge.tie);
    }
    for (int64_t at = 0; at < size; at = parts[at].next) PUSH(encoder->ids, parts[at].id);
}

static void split_further(void *context, Slice piece) {
    Encoder *encoder = context;
    if (encoder->failed) return;
    if (*encoder->stage) {
        if (!splitter_run(*encoder->stage++, piece, split_further, encoder)) encoder->failed = true;
        encoder->stage--;
    } else if (piece.size > MAX_PIECE_BYTES) {
        encoder->failed =
            !fail("a word, or a run of one kind of character, is longer than the limit of %d bytes", MAX_PIECE_BYTES);
    } else {
        encode_piece(encoder, piece);
    }
}

bool tokenizer_check_memory(double text_bytes) {
    return text_bytes <= MAX_PIECE_BYTES || memory_check(memory_now(), 8 * text_bytes, "encoding so long a text");
}

bool tokenizer_encode(const Tokenizer *tokenizer, Slice text, Ints *ids) {
    Encoder encoder = {.tokenizer = tokenizer, .ids = ids, .stage = tokenizer->splitters};
    split_further(&encoder, text);
    text_free(&encoder.kept);
    free(encoder.parts.items);
    free(encoder.merges.items);
    return !encoder.failed;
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

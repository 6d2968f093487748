// Text to ids: runs the stages of encoding in order. tokenizer.h has a picture of them.
#include "os/memory_info.h"
#include "tokenizer/bpe.h"
#include "tokenizer/tokenizer.h"

enum { MEMORY_PER_TEXT_BYTE = 8 }; // for a few copies of the ids

// A stretch of the text between two added tokens, once it is normalized.
typedef struct {
    Slice text;
    size_t offset;         // where it begins in the whole text
    const size_t *origins; // of its bytes, from that offset. NULL if they have not moved
} Stretch;

typedef struct {
    const Tokenizer *tokenizer;
    const ByteRanges *special_spans; // NULL if there are none
    Ints *ids;
    ByteRanges *token_ranges; // may be NULL
    Bpe bpe;
    Normalized normalized;
    Stretch stretch; // the one that is being encoded
} Encoder;

static void encoder_free(Encoder *encoder) {
    bpe_free(&encoder->bpe);
    normalized_free(&encoder->normalized);
}

// From a range of the stretch to the range of the whole text that it came from.
static ByteRange source_range(const Stretch *stretch, ByteRange range) {
    if (stretch->origins) range = (ByteRange){stretch->origins[range.begin], stretch->origins[range.end]};
    return (ByteRange){stretch->offset + range.begin, stretch->offset + range.end};
}

// A binary search for the span that the name begins in.
static bool is_in_special_span(const void *context, ByteRange name) {
    const Encoder *encoder = context;
    const ByteRanges *spans = encoder->special_spans;
    size_t low = 0;
    size_t high = spans->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (spans->items[middle].end <= name.begin)
            low = middle + 1;
        else
            high = middle;
    }
    size_t covered = name.begin; // spans that touch count as one
    for (size_t i = low; i < spans->count && spans->items[i].begin <= covered && covered < name.end; i++)
        covered = spans->items[i].end;
    return covered >= name.end;
}

static bool came_from_special_span(const void *context, ByteRange name) {
    const Encoder *encoder = context;
    ByteRange source = source_range(&encoder->stretch, name);
    return source.begin < source.end && is_in_special_span(encoder, source);
}

static void emit_added(Encoder *encoder, const AddedToken *token, ByteRange range) {
    PUSH(encoder->ids, token->id);
    if (encoder->token_ranges) PUSH(encoder->token_ranges, range);
}

static bool encode_piece(void *context, Slice piece) {
    Encoder *encoder = context;
    ByteRanges *ranges = encoder->token_ranges;
    if (!ranges) return bpe_encode(&encoder->bpe, piece, encoder->ids, NULL);

    size_t first = ranges->count;
    if (!bpe_encode(&encoder->bpe, piece, encoder->ids, ranges)) return false;
    size_t offset = (size_t)(piece.data - encoder->stretch.text.data);
    for (size_t i = first; i < ranges->count; i++) {
        ByteRange in_stretch = {offset + ranges->items[i].begin, offset + ranges->items[i].end};
        ranges->items[i] = source_range(&encoder->stretch, in_stretch);
    }
    return true;
}

// Encodes a range of the stretch that has no added token in it.
static bool split_and_merge(Encoder *encoder, size_t begin, size_t end) {
    if (begin >= end) return true;
    Slice text = {encoder->stretch.text.data + begin, end - begin};
    return pre_tokenizer_run(&encoder->tokenizer->pre_tokenizer, text, encode_piece, encoder);
}

static bool encode_stretch(Encoder *encoder, Slice whole, size_t begin, size_t end) {
    if (begin >= end) return true;
    const Tokenizer *tokenizer = encoder->tokenizer;
    Stretch *stretch = &encoder->stretch;
    *stretch = (Stretch){.text = {whole.data + begin, end - begin}, .offset = begin};
    if (tokenizer->normalizer.count) {
        if (!normalize(&tokenizer->normalizer, stretch->text, &encoder->normalized)) return false;
        stretch->text = text_slice(&encoder->normalized.text);
        stretch->origins = encoder->normalized.origins.items;
    }

    TokenSearch search = {.trie = &tokenizer->normalized_trie, .text = stretch->text, .context = encoder};
    if (encoder->special_spans) search.allows_special = came_from_special_span;
    while (true) {
        size_t done = search.taken;
        ByteRange match;
        const AddedToken *token = token_search_next(&search, &match);
        if (!token) return split_and_merge(encoder, done, stretch->text.size);
        if (!split_and_merge(encoder, done, match.begin)) return false;
        emit_added(encoder, token, source_range(stretch, match));
    }
}

static bool encode_text(Encoder *encoder, Slice text) {
    TokenSearch search = {.trie = &encoder->tokenizer->raw_trie, .text = text, .context = encoder};
    if (encoder->special_spans) search.allows_special = is_in_special_span;
    while (true) {
        size_t done = search.taken;
        ByteRange match;
        const AddedToken *token = token_search_next(&search, &match);
        if (!token) return encode_stretch(encoder, text, done, text.size);
        if (!encode_stretch(encoder, text, done, match.begin)) return false;
        emit_added(encoder, token, match);
    }
}

bool tokenizer_encode_rendered(const Tokenizer *tokenizer, Slice text, const ByteRanges *special_spans, Ints *ids,
                               ByteRanges *token_ranges) {
    size_t valid = utf8_valid_prefix(text);
    if (valid < text.size) return fail("the text is not valid UTF-8 at byte %zu", valid);
    AUTO(encoder_free) Encoder encoder = {.tokenizer = tokenizer, .special_spans = special_spans, .ids = ids};
    encoder.token_ranges = token_ranges;
    encoder.bpe.tokenizer = tokenizer;
    encoder.normalized.keeps_origins = token_ranges || (special_spans && tokenizer->normalized_trie.tokens.count);
    size_t first = ids->count;
    if (!encode_text(&encoder, text)) return false;
    return first == ids->count || tokenizer_check_ids(tokenizer, ids->items + first, ids->count - first);
}

bool tokenizer_encode(const Tokenizer *tokenizer, Slice text, Ints *ids) {
    return tokenizer_encode_rendered(tokenizer, text, NULL, ids, NULL);
}

bool tokenizer_encode_prompt(const Tokenizer *tokenizer, Slice text, Ints *ids) {
    const PostProcessor *around = &tokenizer->post_processor;
    ByteRange everywhere = {0, text.size};
    ByteRanges spans = {.items = &everywhere, .count = 1};
    ints_append(ids, around->before.items, around->before.count);
    if (!tokenizer_encode_rendered(tokenizer, text, tokenizer->prompts_spell_special ? &spans : NULL, ids, NULL))
        return false;
    ints_append(ids, around->after.items, around->after.count);
    return true;
}

bool tokenizer_check_memory(double text_bytes) {
    if (text_bytes <= MAX_PIECE_BYTES) return true;
    return memory_check(memory_now(), MEMORY_PER_TEXT_BYTE * text_bytes, "encoding so long a text");
}

// A byte-level BPE (byte-pair encoding) tokenizer: text to token ids and back.
//
//     encode.c:  text -> pre_tokenizer.c cuts it into pieces, roughly words -> bpe.c merges each piece's bytes -> ids
//     decode.c:  ids -> their bytes, joined -> text
//
// It encodes as tiktoken does, or by a list of merges as Transformers does. It knows nothing of conversations.
#pragma once

#include "base/hash.h"
#include "formats/json.h"
#include "tokenizer/pre_tokenizer.h"

enum { MAX_VOCAB_SIZE = 1 << 20, MAX_VOCAB_BYTES = 64 << 20, MAX_TEMPLATE_BYTES = 1 << 20 };

typedef struct {
    Slice bytes;     // of a special token: its name, with a NUL after it
    bool is_special; // a marker such as <|bos|>, which no text encodes to
} Token;

// Finds a token's id by its bytes.
typedef struct {
    StringTable bytes;
    Ints ids; // one for each entry of `bytes`
} TokenIndex;

typedef struct {
    PreTokenizer pre_tokenizer;

    ARRAY(Token) tokens; // by id
    TokenIndex ordinary; // the tokens that text can produce
    TokenIndex special;
    int32_t byte_ids[256]; // the token of each single byte, or -1
    int32_t bos;           // the token that begins a document

    // Of two merges, the one with the lower rank goes first. Transformers lists its merges in order of rank. tiktoken
    // has no list: any two tokens that join into a third may merge, and the third's id is the rank.
    bool has_merges;
    bool ignore_merges; // a piece that is itself a token is taken whole, with no merging
    StringTable merges; // by rank: the ids of the left and right tokens, as bytes
    Ints merged_ids;    // by rank: the token that the two become

    // What came with it from Transformers. Either may be NULL, and neither has any part in encoding or the fingerprint.
    char *chat_template;           // Jinja text, which only chat/ looks into
    json_t *transformers_settings; // see transformers_settings.h

    size_t vocab_bytes; // of all tokens together
    Arena arena;        // holds the special tokens' names
} Tokenizer;

// To build one: add its patterns, every token in order of id, and any merges, then finish. After a failure it can only
// be freed.
Tokenizer *tokenizer_new(void);
void tokenizer_add_pattern(Tokenizer *tokenizer, const char *pattern);
bool tokenizer_add(Tokenizer *tokenizer, Slice bytes, bool is_special);
bool tokenizer_add_merge(Tokenizer *tokenizer, int64_t left, int64_t right);
bool tokenizer_finish(Tokenizer *tokenizer);
void tokenizer_free(Tokenizer *tokenizer);

static inline int32_t tokenizer_size(const Tokenizer *tokenizer) { return (int32_t)tokenizer->tokens.count; }
static inline Slice tokenizer_bytes(const Tokenizer *tokenizer, int32_t id) {
    return tokenizer->tokens.items[id].bytes;
}
// The ids of the left and right tokens of a merge.
static inline const int32_t *tokenizer_merge_at(const Tokenizer *tokenizer, size_t rank) {
    return (const int32_t *)tokenizer->merges.keys.items[rank].data;
}

// These two give an id, or -1 if there is no such token.
int32_t tokenizer_find(const Tokenizer *tokenizer, Slice bytes); // among the ordinary tokens
int32_t tokenizer_special_named(const Tokenizer *tokenizer, const char *name);

// A hash of the patterns, merges and tokens. A checkpoint records it, to tell its own tokenizer from any other.
Fingerprint tokenizer_fingerprint(const Tokenizer *tokenizer);

// Whether there is the memory to encode that much text, and to keep a few copies of its ids.
bool tokenizer_check_memory(double text_bytes);
// Appends to `ids`, and never a special token, even if the text spells one's name. Threads may share a tokenizer.
bool tokenizer_encode(const Tokenizer *tokenizer, Slice text, Ints *ids);
// Appends valid UTF-8 to `out`. Special tokens appear as their names.
void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, Text *out);

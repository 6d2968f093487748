// A byte-level BPE tokenizer that encodes as tiktoken does, or by a list of merges as Transformers does.
#pragma once

#include "base/hash.h"
#include "os/file.h"
#include "tokenizer/splitter.h"

typedef enum {
    TOKEN_BOS,
    TOKEN_USER_START,
    TOKEN_USER_END,
    TOKEN_ASSISTANT_START,
    TOKEN_ASSISTANT_END,
    TOKEN_PYTHON_START,
    TOKEN_PYTHON_END,
    TOKEN_OUTPUT_START,
    TOKEN_OUTPUT_END,
    SPECIAL_TOKEN_COUNT
} SpecialToken;

extern const char *const SPECIAL_TOKEN_NAMES[SPECIAL_TOKEN_COUNT];

enum { MAX_VOCAB_SIZE = 1 << 20, MAX_VOCAB_BYTES = 64 << 20, MAX_TEMPLATE_BYTES = 1 << 20 };

typedef struct {
    Slice bytes;
    bool is_special; // never produced from text
} Token;

typedef enum {
    CHAT_NANOCHAT,
    CHAT_CHATML,
    CHAT_PLAIN,   // "User:" and "Assistant:", for a model that has no tokens for turns
    CHAT_UNKNOWN, // it has a template that we don't know
} ChatStyle;

typedef struct {
    Strings patterns; // each splits the pieces of the one before
    Splitter **splitters;
    ARRAY(Token) tokens;                  // by id
    StringTable ordinary;                 // the tokens that text can produce...
    Ints ordinary_ids;                    // ...and the id of each, which without merges is also its rank
    bool has_merges, ignore_merges;       // the second: a piece that is a token is not built up by merging
    StringTable merges;                   // pairs of ids, by rank...
    Ints merged_ids;                      // ...and what each becomes
    char *chat_template, *default_system; // may be NULL
    ChatStyle chat_style;
    int32_t byte_ids[256];                // -1 for a byte that it cannot encode
    int32_t special[SPECIAL_TOKEN_COUNT]; // -1 where it has none
    size_t vocab_bytes;
    Arena arena;
} Tokenizer;

// To build one: add its patterns, every token in order of id, and any merges, then finish. After a failure it can only
// be freed.
Tokenizer *tokenizer_new(void);
void tokenizer_add_pattern(Tokenizer *tokenizer, const char *pattern);
bool tokenizer_add_merge(Tokenizer *tokenizer, int64_t left, int64_t right);
bool tokenizer_add(Tokenizer *tokenizer, Slice bytes, bool is_special);
bool tokenizer_finish(Tokenizer *tokenizer);
void tokenizer_free(Tokenizer *tokenizer);

static inline int32_t tokenizer_size(const Tokenizer *tokenizer) { return (int32_t)tokenizer->tokens.count; }
static inline const int32_t *tokenizer_merge_at(const Tokenizer *tokenizer, size_t rank) {
    return (const int32_t *)tokenizer->merges.keys.items[rank].data;
}
int32_t tokenizer_special_named(const Tokenizer *tokenizer, const char *name); // -1 if it has none
Fingerprint tokenizer_fingerprint(const Tokenizer *tokenizer);

// Whether there is the memory to encode that much text, and to keep a few copies of its ids.
bool tokenizer_check_memory(double text_bytes);
// Appends to `ids`. Threads may share a tokenizer.
bool tokenizer_encode(const Tokenizer *tokenizer, Slice text, Ints *ids);
// Appends valid UTF-8 to `out`. Special tokens appear as their names.
void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, Text *out);

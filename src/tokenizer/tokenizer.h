// A byte-level BPE tokenizer that encodes as tiktoken does.
#pragma once

#include "base/hash.h"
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

enum { MAX_VOCAB_SIZE = 1 << 20 };

typedef struct {
    Slice bytes;
    bool is_special; // never produced from text
} Token;

typedef struct {
    char *pattern;
    Splitter *splitter;
    ARRAY(Token) tokens;  // by id
    StringTable ordinary; // the tokens that text can produce...
    Ints ordinary_ids;    // ...and the id of each, which is also its rank
    int32_t byte_ids[256];
    int32_t special[SPECIAL_TOKEN_COUNT]; // -1 where it has none
    Arena arena;
} Tokenizer;

// To build one: add every token in order of id, then finish. After a failure it can only be freed.
Tokenizer *tokenizer_new(const char *pattern);
bool tokenizer_add(Tokenizer *tokenizer, Slice bytes, bool is_special);
bool tokenizer_finish(Tokenizer *tokenizer);
void tokenizer_free(Tokenizer *tokenizer);

static inline int32_t tokenizer_size(const Tokenizer *tokenizer) { return (int32_t)tokenizer->tokens.count; }
Fingerprint tokenizer_fingerprint(const Tokenizer *tokenizer);

// Appends to `ids`. Threads may share a tokenizer.
bool tokenizer_encode(const Tokenizer *tokenizer, Slice text, Ints *ids);
// Appends valid UTF-8 to `out`. Special tokens appear as their names.
void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, Text *out);

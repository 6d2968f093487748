// A BPE (byte-pair encoding) tokenizer: text to token ids and back. encode.c runs these stages, a file for each:
//
//     added_tokens    cuts out names such as <think>, each of which is one token
//     normalizer      rewrites the rest, for example to Unicode's form NFC
//     pre_tokenizer   cuts it into pieces, roughly words
//     bpe             merges each piece's bytes, or its characters, into tokens
//     post_processor  puts tokens such as BOS around a raw prompt
//
// decode.c joins the tokens' bytes again. nanochat's own tokenizer needs only the pre-tokenizer and BPE, and merges as
// tiktoken does. One from Transformers gives the ids of the `tokenizers` library. Neither knows of conversations.
#pragma once

#include "base/hash.h"
#include "formats/json.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/normalizer.h"
#include "tokenizer/post_processor.h"
#include "tokenizer/pre_tokenizer.h"

enum { MAX_VOCAB_SIZE = 1 << 20, MAX_VOCAB_BYTES = 64 << 20, MAX_TEMPLATE_BYTES = 1 << 20 };

typedef struct {
    Slice bytes; // what it decodes to, with a NUL after it. For a special token that is its name
    Slice key;   // what BPE knows it by: its bytes, or if BPE is on characters its name. May be empty if it is added
    bool is_special; // a marker such as <|bos|>, which plain text never encodes to
    bool is_added;   // it is in `added`, as every special token is
} Token;

// Finds a token's id by a string.
typedef struct {
    StringTable bytes;
    Ints ids; // one for each entry of `bytes`
} TokenIndex;

typedef struct {
    ARRAY(Token) tokens; // by id
    TokenIndex by_key;
    bool has_special_keys; // some special tokens are in the vocabulary, so BPE must take care not to make them
    int32_t bos;           // the token that begins a document, in pretraining and in CORE

    ARRAY(AddedToken) added; // in order of id
    TokenIndex added_by_name;
    TokenTrie raw_trie, normalized_trie; // the added tokens that are looked for before the normalizer runs, and after
    Normalizer normalizer;
    PreTokenizer pre_tokenizer;
    PostProcessor post_processor;
    bool prompts_spell_special;

    // Of two merges, the one with the lower rank goes first. Transformers lists its merges in order of rank. tiktoken
    // has no list: any two tokens that join into a third may merge, and the third's id is the rank.
    bool has_merges;
    bool ignore_merges; // a piece that is itself a token is taken whole, with no merging
    StringTable merges; // by rank: the ids of the left and right tokens, as bytes
    Ints merged_ids;    // by rank: the token that the two become

    // What merging starts from: a token for each byte of a piece, or as in Gemma for each character.
    bool is_on_characters;
    bool has_byte_fallback; // a character that has no token becomes its bytes' tokens, <0x00> to <0xFF>
    int32_t byte_ids[256];  // the token of each single byte, or -1
    int32_t unknown;        // the token for what has no other, or -1 to leave that out
    bool fuses_unknown;     // neighbouring unknown tokens become one

    // What came with it from Transformers. The pointers may be NULL.
    json_t *outline;               // its tokenizer.json, less the bulk of the vocabulary and the merges
    json_t *transformers_settings; // the files beside that: see transformers_settings.h
    char *source_folder;           // where those files are, if it was read from them and not from a checkpoint's copy
    // What those files say.
    json_t *named_tokens;            // such as {"eos_token": "<|im_end|>"}: variables for a chat template
    Ints end_tokens;                 // any of them ends generating
    const json_t *generation_config; // generation_config.json
    char *chat_template;             // the default one. It is Jinja text, which only chat/ looks into
    json_t *chat_templates;          // every template by its name, such as "default" and "tool_use"

    int32_t model_vocab_size; // of the model that it was loaded for, or 0. It may be more or less than the tokens
    size_t vocab_bytes;       // of all tokens together
    Arena arena;              // holds the tokens' bytes and names, where they are not keys
} Tokenizer;

// ---- Building ----

// Add its patterns, every token in order of id, and any merges, then finish. After a failure it can only be freed.
Tokenizer *tokenizer_new(void);
void tokenizer_add_pattern(Tokenizer *tokenizer, const char *pattern);
bool tokenizer_add(Tokenizer *tokenizer, Slice bytes, bool is_special);
bool tokenizer_add_token(Tokenizer *tokenizer, Slice bytes, Slice key, const AddedToken *added); // `added` may be NULL
bool tokenizer_add_merge(Tokenizer *tokenizer, int64_t left, int64_t right);
bool tokenizer_finish(Tokenizer *tokenizer);
void tokenizer_free(Tokenizer *tokenizer);

// From now on, encoding to a token that the model has no embedding for is an error.
bool tokenizer_fit_to_model(Tokenizer *tokenizer, int32_t vocab_size);

// ---- Looking up ----

static inline int32_t tokenizer_size(const Tokenizer *tokenizer) { return (int32_t)tokenizer->tokens.count; }
// A padded model has ids past the tokenizer's end. Their tokens have no bytes.
static inline Token tokenizer_token(const Tokenizer *tokenizer, int32_t id) {
    return id < tokenizer_size(tokenizer) ? tokenizer->tokens.items[id] : (Token){.bytes = {"", 0}};
}
static inline Slice tokenizer_bytes(const Tokenizer *tokenizer, int32_t id) {
    return tokenizer_token(tokenizer, id).bytes;
}
// The ids of the left and right tokens of a merge.
static inline const int32_t *tokenizer_merge_at(const Tokenizer *tokenizer, size_t rank) {
    return (const int32_t *)tokenizer->merges.keys.items[rank].data;
}
static inline bool tokenizer_is_from_transformers(const Tokenizer *tokenizer) { return tokenizer->has_merges; }

// These three give an id, or -1 if there is no such token.
int32_t tokenizer_find(const Tokenizer *tokenizer, Slice key); // among those that are not special
int32_t tokenizer_special_named(const Tokenizer *tokenizer, const char *name);
int32_t tokenizer_added_named(const Tokenizer *tokenizer, const char *name); // special or not

bool tokenizer_check_ids(const Tokenizer *tokenizer, const int32_t *ids, size_t count); // that the model has them all

// Whether plain text meets only what nanochat's own tokenizer has: patterns that isolate their matches, then BPE on
// bytes. GPT-2's, SmolLM2's and Llama 3's are simple. Qwen's and Gemma's are not.
bool tokenizer_is_simple(const Tokenizer *tokenizer);

// A hash of what decides the ids of plain text. A checkpoint records it, to tell its own tokenizer from any other.
Fingerprint tokenizer_fingerprint(const Tokenizer *tokenizer);

// ---- Encoding and decoding. All of these append, and threads may share a tokenizer. ----

// Whether there is the memory to encode that much text, and to keep a few copies of its ids.
bool tokenizer_check_memory(double text_bytes);

// Plain text. It never becomes a special token, even if it spells one's name, but it may become another added token.
// A character that the vocabulary cannot spell at all becomes `unknown`.
bool tokenizer_encode(const Tokenizer *tokenizer, Slice text, Ints *ids);

// A raw prompt. With a tokenizer from Transformers this is `tokenizer(text)`: the text may spell special tokens, and
// gets what the post-processor adds, which may be nothing. With nanochat's own it is <|bos|> and plain text.
bool tokenizer_encode_prompt(const Tokenizer *tokenizer, Slice text, Ints *ids);

// A rendered chat template, as `apply_chat_template` encodes it. A special token is recognised only if its name lies
// within `special_spans`, which are in order and don't overlap. `token_ranges`, unless NULL, gets the bytes of the text
// that each new token stands for.
bool tokenizer_encode_rendered(const Tokenizer *tokenizer, Slice text, const ByteRanges *special_spans, Ints *ids,
                               ByteRanges *token_ranges);

// Gives valid UTF-8. Special tokens appear as their names.
void tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count, Text *out);

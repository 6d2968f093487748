// Added tokens: names such as <|im_end|> or <think> that are cut out of the text whole, before any other stage sees it.
#pragma once

#include "base/hash.h"

enum { MAX_ADDED_TOKEN_BYTES = 1024, MAX_ADDED_BYTES = 4 << 20 };

typedef struct {
    size_t begin, end; // in bytes, and `end` is not included
} ByteRange;
typedef ARRAY(ByteRange) ByteRanges;
static inline void byte_ranges_free(ByteRanges *ranges) { free(ranges->items); }

typedef struct {
    int32_t id;
    Slice name;
    bool is_special;
    bool lstrip, rstrip;   // it takes in the white space before it, or after it
    bool single_word;      // it is not found inside a word
    bool normalized;       // it is looked for after the normalizer has run, and not before
    bool is_from_settings; // a file beside tokenizer.json added it
} AddedToken;

// A trie (a tree of prefixes), so that a search takes no longer for thousands of tokens. Start from {0}.
typedef struct {
    StringTable edges; // entry i is the edge into node i + 1: its parent and its byte. Node 0 is the root
    Ints token_at;     // for each edge, the index in `tokens` of the token that ends there, or -1
    ARRAY(AddedToken) tokens;
    bool is_first_byte[256];
} TokenTrie;

bool trie_add(TokenTrie *trie, Slice spelling, AddedToken token);
void trie_free(TokenTrie *trie);

// A search through one text, which must be UTF-8. Set the first four members.
typedef struct {
    const TokenTrie *trie;
    Slice text;
    bool (*allows_special)(const void *context, ByteRange name); // NULL if no special token may be found
    const void *context;
    size_t at;    // where the search goes on
    size_t taken; // the end of the last match, with any white space that it took in
} TokenSearch;

// Finds the next token: the leftmost, and of those the longest. NULL if there is none.
const AddedToken *token_search_next(TokenSearch *search, ByteRange *match);

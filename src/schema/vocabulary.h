// A tokenizer's tokens, arranged for making masks. Tokens that begin alike share a path in a trie, so one byte that
// doesn't fit rules them all out. Inside a string nearly every token fits, and trying each would be slow. So the plain
// tokens, which are a few plain characters (char_set.h), have a trie of their own, and masks that are ready to copy.
#pragma once

#include "tokenizer/tokenizer.h"

enum { MAX_TOKEN_BYTES = 1024 }; // a longer token is never allowed
enum { MAX_PLAIN_CHARACTERS = 16 };

// The nodes are in depth-first order, so a node's children follow it.
typedef struct {
    uint32_t after; // the index of the first node that isn't below this one
    int32_t token;  // the one that ends here, or else the Vocabulary's `no_token`
    uint16_t depth; // how many bytes come before this one
    uint8_t byte;
} TrieNode;
typedef ARRAY(TrieNode) ByteTrie;

typedef struct {
    const Tokenizer *tokenizer;
    ByteTrie plain_trie, other_trie;
    Ints special_tokens; // which are in neither

    // A mask here has a word more than the tokens need. `no_token` is a bit in it, so that a walk need not branch.
    size_t mask_words;
    int32_t no_token;
    uint32_t *plain; // [MAX_PLAIN_CHARACTERS + 1][mask_words]
    uint32_t *all;   // every token that may ever be allowed
} Vocabulary;

// Make one for each tokenizer: threads may share it. It borrows the tokenizer.
Vocabulary *vocabulary_new(const Tokenizer *tokenizer);
void vocabulary_free(Vocabulary *vocabulary); // after its matchers. It takes NULL

enum { BITS_IN_WORD = 32 };
static inline void set_token_bit(uint32_t *mask, int32_t token) {
    mask[(uint32_t)token / BITS_IN_WORD] |= 1U << ((uint32_t)token % BITS_IN_WORD);
}

// The plain tokens that have at most that many characters.
static inline uint32_t *vocabulary_plain_mask(const Vocabulary *vocabulary, int32_t characters) {
    return vocabulary->plain + (size_t)MIN(characters, MAX_PLAIN_CHARACTERS) * vocabulary->mask_words;
}

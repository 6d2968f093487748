// A constraint limits one reply to a language, such as the JSON documents that fit a schema. Before each token, the
// engine asks it which tokens may come next, and the device masks out the others before it samples.
//
// It is told of each token of the reply once, in order, whatever happens to the job's place in the batch. It must
// answer the same on every host of a pod. The engine calls it on the engine's own thread.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A mask is a set of tokens, with one bit for each.
enum { MASK_WORD_BITS = 32 };
static inline int64_t mask_words(int64_t vocab_size) { return (vocab_size + MASK_WORD_BITS - 1) / MASK_WORD_BITS; }
static inline uint32_t mask_bit(int32_t token) { return 1U << (token % MASK_WORD_BITS); }
static inline bool mask_has(const uint32_t *mask, int32_t token) {
    return mask[token / MASK_WORD_BITS] & mask_bit(token);
}
static inline void mask_add(uint32_t *mask, int32_t token) { mask[token / MASK_WORD_BITS] |= mask_bit(token); }
static inline void mask_remove(uint32_t *mask, int32_t token) { mask[token / MASK_WORD_BITS] &= ~mask_bit(token); }

// What may come next. The engine knows the end tokens, and sets or clears their bits itself.
typedef enum {
    ALLOW_ANY,         // any token, or the end. The mask is not read, and the reply decodes at full speed
    ALLOW_MASK,        // only a token in the mask
    ALLOW_MASK_OR_END, // a token in the mask, which may be empty, or the end of the reply
} Allowed;

// {0} is no constraint.
typedef struct {
    // `mask` has mask_words(vocab_size) words, all 0. The model's vocabulary may be larger than its tokenizer's.
    Allowed (*fill_mask)(void *state, uint32_t *mask, int64_t vocab_size);
    void (*accept)(void *state, int32_t token); // a token that the last fill_mask allowed; never an end token
    void (*end)(void *state);                   // the job is done, so the state's memory can go. May be NULL
    void *state;                                // of this one reply. The caller frees it, once the job is done
} Constraint;

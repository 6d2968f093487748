// A matcher holds one reply to a grammar. It follows the reply's tokens, and says which may come next: those after
// which the reply can still be completed. engine/matcher_constraint.h attaches one to a Job.
#pragma once

#include "schema/grammar.h"
#include "schema/vocabulary.h"

// For one thread at a time.
typedef struct Matcher Matcher;
Matcher *matcher_new(Grammar *grammar, const Vocabulary *vocabulary);
void matcher_free(Matcher *matcher); // it takes NULL
static inline void matcher_release(Matcher **matcher) { matcher_free(*matcher); }

// If what is given doesn't fit, these two leave an error, and the matcher stays where it was.
bool matcher_accept_text(Matcher *matcher, Slice text); // such as the start of a reply that the user wrote
bool matcher_accept_token(Matcher *matcher, int32_t token);

void matcher_stop(Matcher *matcher); // frees most of its memory. From then on it allows nothing, not even the end

bool matcher_is_complete(const Matcher *matcher); // whether the reply may end here

typedef enum {
    MASK_FAILED, // the grammar is so ambiguous here that a limit was reached. There is an error, and the mask is empty
    MASK_SOME,
    MASK_ALL, // every token of the tokenizer may come next
} MaskResult;

// Writes all of the mask's words. Token t is bit t % 32 of word t / 32. The model's `vocab_size` may be more or less
// than the tokenizer's. Whether an end token may come is for matcher_is_complete to say, and not for its bit here.
MaskResult matcher_fill_mask(Matcher *matcher, uint32_t *mask, int64_t vocab_size);

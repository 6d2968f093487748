// Verifying drafts, which is the second half of speculative decoding. Decoding a few rows is limited by reading the
// weights, so the model takes little longer for several positions of each than for one. It runs once on a row's last
// token and its drafts, and samples its own token at each position. The row keeps those up to and including the first
// that differs from its draft. For example, after the token A:
//
//     step           0  1  2  3
//     input          A  B  C  D
//     draft          B  C  D  -
//     whole model    B  C  X  Y
//     accepted       B  C  X  -     Y follows D, which was wrong
//
// Each position samples with the random key that plain decoding would use there. So the accepted tokens are exactly
// those of plain decoding, with no rejection sampling. The keys and values of a wrong draft do reach the cache, but lie
// past the sequence's length, and the next launch overwrites them.
//
// Shapes: N sequences, T positions of each, and V in the vocabulary.
#pragma once

#include "engine/programs/decoding.h"

// The program for drafts that come in the feed. It gives the model's token at every step, and the host accepts.
Decoded verify_drafts(const Decoding *decoding);

// ---- Its parts, for speculative.c, whose drafts come from the early exit ----

// The first T steps of [S, N] or [S, N, X], as [N * T] or [N * T, X]. Attention on the cache needs each sequence's
// tokens to be neighbours.
Value by_sequence(Value by_step, int64_t T);
CacheView cache_view_by_sequence(const Decoding *decoding, Value positions); // i32 [N * T], or NO_POSITION for padding
// logits [N * T, V], and the tokens that went in, i32 [N * T]. The result has T steps.
Decoded sample_each_position(const Decoding *decoding, Value logits, Value inputs);

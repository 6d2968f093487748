// Scores given text: how likely a model finds each token, and from that the text's bits per byte.
//
// A token's loss is its cross-entropy, -ln p, whose unit is the nat. The mean loss for a token depends on the
// tokenizer, since longer tokens are harder to predict. Bits per byte does not, so it can compare any two models:
//
//     bits per byte = (the sum of the tokens' losses) / ln 2 / (the tokens' size in bytes)
#pragma once

#include "data/rows.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

// The forward pass and the loss, with no gradient. `rows` is for one device, and the tensors hold every device's rows.
// Feeds: inputs and targets, i32 [rows, length].
// Fetches: each target's loss, f32 [rows, length], which is 0 where the target is ignored.
Program *compile_scorer(const Model *model, int64_t rows, int64_t length);

// logprobs [ids->count - 1] gets the log-probability of each token after the first.
bool score_sequence(const Model *model, const Ints *ids, float *logprobs);

// Measures up to `max_rows` of the source's rows. Special tokens stand for no text, so they are left out, as are
// ignored targets. `bpb` is NaN if nothing is left, or if a signal interrupted the work.
bool bits_per_byte(Program *scorer, RowSource *source, int64_t max_rows, const Tokenizer *tokenizer, double *bpb);

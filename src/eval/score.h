// How likely a model finds given text.
#pragma once

#include "data/rows.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

// Feeds: inputs and targets, i32 [rows, length] for each device. Fetches each target's loss in nats, 0 where ignored.
Program *compile_scorer(const Model *model, int64_t rows, int64_t length);

// logprobs [count - 1]: of each token after the first.
bool score_sequence(const Model *model, const Ints *ids, float *logprobs);

// Over the source's rows, up to `max_rows` of them. Special and ignored tokens are left out; NaN if none are left.
bool bits_per_byte(Program *scorer, RowSource *source, int64_t max_rows, const Tokenizer *tokenizer, double *bpb);

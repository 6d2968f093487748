// The head, or unembedding: from the last hidden states to logits, or straight to the cross-entropy loss.
#pragma once

#include "model/pass.h"

Value pass_logits(const Pass *pass, Value hidden); // [N, C] -> f32 [N, V], soft-capped if the model has a cap

// Reading a large head takes much of a token's time, and most of its logits are never used. So a quantized one has a
// rough copy in 4 bits. That gives all the logits, and the stripes of the vocabulary that hold the largest are then
// computed again from the head itself. `wanted`, f32 [N, 1], is how many of each row's largest logits must come out
// exact.
bool has_rough_head(const Model *model);
Value pass_likeliest_logits(const Pass *pass, Value hidden, Value wanted);

// `targets` and `weights` have a number for each token. A target of -1 adds nothing to the loss.
Loss pass_loss(const Pass *pass, Value hidden, Value targets, Value weights);

// All the logits of a batch would take gigabytes, so the loss makes them this many rows at a time.
int64_t loss_chunk_rows(const Model *model);

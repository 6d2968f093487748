// The head, or unembedding: from the last hidden states to logits, or straight to the cross-entropy loss.
#pragma once

#include "model/pass.h"

Value pass_logits(const Pass *pass, Value hidden); // [N, C] -> f32 [N, V], soft-capped if the model has a cap

// `targets` and `weights` have a number for each token. A target of -1 adds nothing to the loss.
Loss pass_loss(const Pass *pass, Value hidden, Value targets, Value weights);

// All the logits of a batch would take gigabytes, so the loss makes them this many rows at a time.
int64_t loss_chunk_rows(const Model *model);

// Causal self-attention, as every architecture has it. H query heads and G key-value heads have D channels each.
#pragma once

#include "model/pass.h"

// Applies RoPE and the QK norm if the model has them. Then each query attends to its own token and to those in its
// layer's window before it. A pass with a KV cache also adds k and v to that.
// q is [N, H * D], k and v are [N, G * D], and the result is [N, H * D].
Value pass_attention(const Pass *pass, int64_t layer, Value q, Value k, Value v);

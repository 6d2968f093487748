// Flash attention for TPUs: the rotary, the QK norm and causal sliding-window attention in one kernel, and their
// gradient in another.
#pragma once

#include "graph/layers.h"

typedef struct {
    bool emulated;      // see grid.h
    int64_t vmem_bytes; // 0 for the compiler's default
} TpuAttentionOptions;

// NULL unless the kernels suit the attention. They need:
// - both the rotary and a QK norm without weights, as in nanochat's architecture;
// - scores that the norm keeps within LARGEST_SAFE_SCORE;
// - a length and a head size that are multiples of 128, and a length of at most 4096.
Value tpu_attention(const RotaryAttention *attention, TpuAttentionOptions options);

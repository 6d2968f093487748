// Rotary, QK norm and causal windowed attention in one TPU kernel, and their gradient in another.
#pragma once

#include "graph/layers.h"

typedef struct {
    bool emulated;             // see grid.h
    int64_t fast_memory_bytes; // 0 for the compiler's default
} TpuAttentionOptions;

// NULL for a shape that the kernels don't take: the length and the head size must be multiples of 128, and the length
// at most 4096. They also need both the rotary and the norm.
Value tpu_attention(const RotaryAttention *attention, TpuAttentionOptions options);

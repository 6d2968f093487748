// Flash attention from cuDNN, NVIDIA's library of kernels, through the custom calls that XLA's CUDA plugin has for it.
// The rotary and the QK norm stay outside, as ordinary ops.
#pragma once

#include "graph/layers.h"

// NULL for a head size that cuDNN doesn't take on a card of that compute capability (estimate/gpus.h). A capability of
// 0 is an unknown card, which is taken to be a new one.
Value cudnn_attention(const RotaryAttention *attention, int capability);

// cuDNN's fused attention, through the custom calls that XLA's CUDA plugin has for it.
#pragma once

#include "graph/layers.h"

// NULL for a shape that cuDNN doesn't take on a card of that capability (gpus.h), or on any if it is 0.
Value cudnn_attention(const RotaryAttention *attention, int capability);

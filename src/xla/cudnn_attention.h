// cuDNN's fused attention, through the custom calls that XLA's CUDA plugin has for it.
#pragma once

#include "graph/layers.h"

Value cudnn_attention(const RotaryAttention *attention); // NULL for a shape that cuDNN doesn't take

// Compares an attention kernel with plain attention on the very chip: its output and its three gradients.
#pragma once

#include "graph/device.h"

typedef Value (*AttentionKernel)(const Device *device, const RotaryAttention *attention);

// Only the shapes and options of `attention` count. False and an error if the kernel is refused, or differs.
bool kernel_matches_plain_attention(Device *device, AttentionKernel kernel, const RotaryAttention *attention);

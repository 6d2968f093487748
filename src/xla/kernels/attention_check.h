// Gives a model a fused attention kernel only once that kernel has compiled, and has matched plain attention on the
// very chip: its output and its three gradients.
#pragma once

#include "graph/device.h"

// Backend's `fused_attention`: attention by the device's kernel, or NULL if plain attention must be used. Each shape is
// checked once, and a note says why it failed.
Value checked_attention(Device *device, const RotaryAttention *attention);

typedef Value (*AttentionKernel)(const Device *device, const RotaryAttention *attention);

// Only the shapes and options of `attention` count. False and an error if the kernel is refused, or differs.
bool kernel_matches_plain_attention(Device *device, AttentionKernel kernel, const RotaryAttention *attention);

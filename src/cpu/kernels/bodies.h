// Every kernel, compiled over the primitives that the including file has defined.
#pragma once

#include "cpu/kernels/decode_attention_body.h"
#include "cpu/kernels/gemm_body.h"
#include "cpu/kernels/map_body.h"
#include "cpu/kernels/packed_blocks_body.h"
#include "cpu/kernels/prompt_attention_body.h"
#include "cpu/kernels/rows_body.h"

// Members of a Kernels, given its product with packed matrices.
#define USUAL_KERNELS(packed)                                                                                          \
    .gemm = gemm, .mirror = mirror, .map = map, .fill = fill, .sum = sum, .largest = largest, .dot = dot,              \
    .scale = scale, .combine = combine, .rope = rope, .exp_sum = exp_sum, .softmax_gradient = softmax_gradient,        \
    .soft_cap = soft_cap, .soft_cap_gradient = soft_cap_gradient, .round_to_bytes = round_to_bytes,                    \
    .multiply_packed = (packed), .attend_by_rows = attend_by_rows, .attend_by_columns = attend_by_columns,             \
    .widen = widen, .narrow = narrow

#ifdef HAS_BF16_DOTS
#include "cpu/kernels/bf16_attention_body.h"
#define BF16_KERNELS .gemm_in_bf16 = gemm_in_bf16, .attend_by_columns_in_bf16 = attend_by_columns_in_bf16
#endif

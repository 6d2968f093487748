// Every kernel, compiled over the primitives that the including file has defined.
#pragma once

#include "cpu/kernels/attention_body.h"
#include "cpu/kernels/gemm_body.h"
#include "cpu/kernels/map_body.h"
#include "cpu/kernels/packed_body.h"
#include "cpu/kernels/rows_body.h"

#define KERNEL_TABLE(set_name)                                                                                         \
    {                                                                                                                  \
        .name = (set_name), .gemm = gemm, .map = map, .fill = fill, .sum = sum, .largest = largest, .dot = dot,        \
        .scale = scale, .combine = combine, .rope = rope, .exp_sum = exp_sum, .softmax_gradient = softmax_gradient,    \
        .soft_cap = soft_cap, .soft_cap_gradient = soft_cap_gradient, .round_to_bytes = round_to_bytes,                \
        .multiply_packed = multiply_packed, .attend_by_rows = attend_by_rows, .attend_by_columns = attend_by_columns,  \
        .widen = widen, .narrow = narrow,                                                                              \
    }

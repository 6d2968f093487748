// Each coarse op in terms of primitives. XLA compiles these, and the cpu kernels are tested against them.
#pragma once

#include "graph/graph.h"

void define_rms_norm(Value node, Value *results);
void define_rms_norm_gradient(Value node, Value *results);
void define_rope(Value node, Value *results);
void define_attention(Value node, Value *results);
void define_attention_gradient(Value node, Value *results);
void define_paged_attention(Value node, Value *results);
void define_packed_matmul(Value node, Value *results);
void define_refine_product(Value node, Value *results);
void define_round_to_bytes(Value node, Value *results);
void define_threshold(Value node, Value *results);
void define_linear_cross_entropy(Value node, Value *results);

// The pieces that an architecture builds its forward pass from, as torch.nn has them. A parameter is given by its name,
// as a printf format. How it is stored (in f32 or bf16, quantized, joined to its neighbours) is handled here, and so is
// a LoRA adapter.
#pragma once

#include "model/pass.h"

// nn.Linear: x [N, in] times the named weight, giving [N, out]. If the model has a ".bias" beside that ".weight", it is
// added.
Value pass_linear(const Pass *pass, Value x, const char *name, ...) PRINTF_LIKE(3);
// The same for `count` matrices that were declared with declare_shared_input, of which the first is named.
void pass_linears(const Pass *pass, Value x, Value *outputs, int count, const char *name, ...) PRINTF_LIKE(5);

// nn.Embedding: the rows of the named table that the i32 `ids` pick. Ids outside the table are clamped to it.
Value pass_embedding(const Pass *pass, Value ids, const char *name, ...) PRINTF_LIKE(3);

// Any other parameter, in the activations' type. The head may come back packed.
Value pass_weight(const Pass *pass, const char *name, ...) PRINTF_LIKE(2);

Value pass_rms_norm(const Pass *pass, Value x); // x / sqrt(mean(x²) + epsilon) for each row, with no weight

Value silu(Value x); // x * sigmoid(x)
Value gelu(Value x); // GELU's tanh approximation, which GPT-2 and Gemma were trained with

// The residual connection: x + branch, or x alone where an early exit skips the layer.
Value pass_residual_add(const Pass *pass, Value x, Value branch);

// As op_matmul, but the weight may be packed. It is then [out, in], whatever the flags say.
Value matmul_by_weight(Value x, Value weight, int flags);

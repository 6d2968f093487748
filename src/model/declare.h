// How an architecture lists its parameters, as a PyTorch module does in __init__. Names are printf formats.
#pragma once

#include "model/model.h"

static inline Init init_normal(double deviation) { return (Init){INIT_NORMAL, .deviation = deviation}; }
static inline Init init_uniform(double low, double high) { return (Init){INIT_UNIFORM, .from = low, .to = high}; }
static inline Init init_ramp(double first, double last) { return (Init){INIT_RAMP, .from = first, .to = last}; }
static inline Init init_constant(double value) { return init_ramp(value, value); }

// The shape's dtype is ignored: the model's options decide how a parameter is stored.
void declare_parameter(Model *model, Role role, Type shape, Init init, const char *name, ...) PRINTF_LIKE(5);
// The weight of a layer's nn.Linear(inputs, outputs), laid out as the architecture stores them.
void declare_linear(Model *model, int64_t inputs, int64_t outputs, Init init, const char *name, ...) PRINTF_LIKE(5);
// The token embedding and the head, which are one table if the head is tied.
void declare_embeddings(Model *model, Init embedding, Init head);

// Says that the last `count` matrices always multiply the same input, through pass_linears. They may then be stored as
// one, for a single product.
void declare_shared_input(Model *model, int count);

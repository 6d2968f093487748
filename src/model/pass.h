// One forward pass in the making: what an architecture builds on, and what its callers give it.
#pragma once

#include "graph/layers.h"
#include "graph/ops.h"
#include "model/model.h"

// The keys and values of one sequence: for each layer, two of [1, capacity, kv_heads, head_dim].
typedef struct {
    Variable **keys, **values;
    int64_t layers;
} KvCache;
KvCache kv_cache_new(const Model *model, int64_t capacity);
void kv_cache_free(KvCache *cache);

typedef struct {
    const Model *model;
    Graph *graph;
    int64_t batch, length; // B and T; N = B * T
    Value tokens;          // i32 [N]
    Value previous;        // i32 [N]: the token before each, or -1. As an input, it keeps chunked prefill exact
    Value positions;       // i32 [T]
    const KvCache *cache;  // NULL if the rows are whole sequences
    bool recomputes;       // each layer in the backward pass
    Value start;           // with a cache, the first token's position
} Pass;

Pass pass_over_rows(const Model *model, Value tokens); // tokens is i32 [B, T]
// `tokens` is i32 [1 + T]: the one before the chunk, or -1, and then the chunk.
Pass pass_over_chunk(const Model *model, Value tokens, Value start, const KvCache *cache);

Value pass_forward(const Pass *pass);              // the last hidden states, [N, C]
Value pass_logits(const Pass *pass, Value hidden); // f32 [rows, vocab_size]
Loss pass_loss(const Pass *pass, Value hidden, Value targets, Value weights);

int64_t loss_chunk_rows(const Model *model); // how many rows of logits exist at once

// For architectures.
Value pass_weight(const Pass *pass, const char *format, ...) PRINTF_LIKE(2);            // cast to the activations' type
Value pass_lookup(const Pass *pass, Value ids, const char *format, ...) PRINTF_LIKE(3); // rows of a table
Value pass_norm(const Pass *pass, Value x);                                             // RMS norm with no weight
static inline Value linear(Value x, Value weight) { return op_matmul(x, weight, TRANSPOSE_B); }
void pass_between_layers(const Pass *pass);
// Attention, after the rotary and QK norm if the model has them. q is [N, H * D]; k and v are [N, G * D]. Updates the
// cache if there is one.
Value pass_attend(const Pass *pass, int64_t layer, Value q, Value k, Value v);

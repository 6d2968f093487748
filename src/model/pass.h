// One forward pass in the making: what an architecture builds on, and what its callers give it.
#pragma once

#include "graph/layers.h"
#include "graph/ops.h"
#include "model/kv_cache.h"

typedef struct {
    const Model *model;
    Graph *graph;
    int64_t batch, length;  // B and T; N = B * T
    Value tokens;           // i32 [N]
    Value previous;         // i32 [N]: the token before each, or -1. As an input, it keeps chunked prefill exact
    Value positions;        // i32 [T]
    const CacheView *cache; // NULL if the rows are whole sequences
    bool recomputes;        // each layer in the backward pass
    // A skipped layer adds nothing to the stream, but still gives the cache its keys and values.
    bool skips;     // for every token
    Value skipping; // bool [N, 1], for some; or NULL
} Pass;

Pass pass_over_rows(const Model *model, Value tokens); // tokens is i32 [B, T]
// Tokens of any sequences, end to end. Each value is i32 [N].
Pass pass_over_cache(const Model *model, Value tokens, Value previous, Value positions, const CacheView *cache);

// What goes from layer to layer, each [N, C].
typedef struct {
    Value x;
    Value first, middle; // earlier values of x, for an architecture that reads them again
} Residual;

Residual pass_embed(const Pass *pass);
void pass_layers(const Pass *pass, int first, int end, Residual *residual);
Value pass_finish(const Pass *pass, Residual residual); // the last hidden states, [N, C]
Value pass_forward(const Pass *pass);                   // all three
Value pass_logits(const Pass *pass, Value hidden);      // f32 [rows, vocab_size]
Loss pass_loss(const Pass *pass, Value hidden, Value targets, Value weights);

int64_t loss_chunk_rows(const Model *model); // how many rows of logits exist at once

// For architectures.
Value pass_weight(const Pass *pass, const char *format, ...) PRINTF_LIKE(2); // in the activations' type, or packed
Value pass_lookup(const Pass *pass, Value ids, const char *format, ...) PRINTF_LIKE(3); // rows of a table
Value pass_norm(const Pass *pass, Value x);                                             // RMS norm with no weight
Value multiply(Value x, Value weight, int flags); // as op_matmul, but the weight may be packed
static inline Value linear(Value x, Value weight) { return multiply(x, weight, TRANSPOSE_B); }
// x times each matrix of a group (model_group_matrices), of which the first is named: in one product, if they are
// joined.
void pass_linears(const Pass *pass, Value x, Value *products, int count, const char *format, ...) PRINTF_LIKE(5);
Value pass_add(const Pass *pass, Value x, Value branch); // their sum, unless the layer is skipped
// Attention, after the rotary and QK norm if the model has them. q is [N, H * D]; k and v are [N, G * D]. Updates the
// cache if there is one.
Value pass_attend(const Pass *pass, int64_t layer, Value q, Value k, Value v);

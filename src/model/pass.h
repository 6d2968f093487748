// A forward pass: the token ids go through the embedding and the layers, up to the head's input. Nothing here computes.
// Each call adds ops to a graph, which a device compiles and runs later.
//
// Activations are matrices with a row for each token: N = B * T rows for a batch of B sequences of T tokens.
#pragma once

#include "graph/ops.h"
#include "model/kv_cache.h"

struct Pass {
    const Model *model;
    Graph *graph;
    int64_t batch, length;  // B and T
    Value tokens;           // i32 [N]
    Value previous;         // i32 [N]: the token before each, or -1. As an input, it keeps chunked prefill exact
    Value positions;        // i32 [T], or with a layout [N]
    RowLayout layout;       // if several sequences share a row
    const CacheView *cache; // NULL if the rows are whole sequences, as in training
    bool recomputes;        // activation checkpointing: the backward pass computes each layer again
    bool skips_adapter;     // the frozen weights alone, as under PEFT's disable_adapter()

    // After an early exit, a layer adds nothing to the residual stream, but still gives the cache its keys and values.
    bool skips;     // for every token
    Value skipping; // bool [N, 1]: for those tokens alone; or NULL
};

// Whole sequences, one a row: tokens is i32 [B, T].
Pass pass_over_rows(const Model *model, Value tokens);
// Whole sequences, several a row, each of which is computed as if it were alone. Each value is i32 [B, T].
Pass pass_over_packed_rows(const Model *model, Value tokens, Value previous, RowLayout layout);
// The next tokens of any sequences whose earlier ones are in the KV cache, end to end. Each value is i32 [N].
Pass pass_over_cache(const Model *model, Value tokens, Value previous, Value positions, const CacheView *cache);

// The residual stream, which goes from layer to layer. Each is [N, C].
struct Residual {
    Value x;
    // Earlier values of x, for an architecture that reads them again.
    Value first;  // the embedding
    Value middle; // the middle layer's output
};

Value pass_forward(const Pass *pass); // the last hidden states, [N, C], for head.h

// The same in its three parts, for the early exit.
Residual pass_embed(const Pass *pass);
void pass_layers(const Pass *pass, int first, int end, Residual *residual);
Value pass_finish(const Pass *pass, Residual residual);

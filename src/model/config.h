// A model's sizes and constants. Checkpoints record all of them, so that no later release has to guess.
// docs/model.md explains the terms.
#pragma once

#include "model/architecture.h"

enum { MAX_PATTERN = 64, VOCAB_PADDING = 64 };

struct Config {
    const Architecture *architecture;
    int64_t vocab_size; // V
    int64_t layers;
    int64_t width;    // C: the channels of the residual stream
    int64_t heads;    // H: query heads
    int64_t kv_heads; // G: key-value heads. With fewer than H, this is grouped-query attention
    int64_t head_dim; // D
    int64_t mlp_width;
    int64_t context; // the most tokens in a sequence

    // Sliding-window attention. A window counts the earlier tokens that a query sees, and leaves out the query itself.
    char window_pattern[MAX_PATTERN + 1]; // S for a short window and L for a long one, repeated over the layers
    int64_t short_window, long_window;

    double norm_epsilon;
    double rope_base;
    bool rounds_rotary; // RoPE's cosines and sines are rounded to bf16
    double qk_gain;     // queries and keys are RMS-normed, and multiplied by this; 0 for no QK norm
    double logit_cap;   // logits become cap * tanh(logit / cap); 0 for no cap
    bool has_tied_head; // the head is the embedding table
    bool has_exit;      // it is trained with an early exit, and has that exit's gate

    // What nanochat adds to the usual transformer; architectures/nanochat.c defines each.
    int64_t value_gate_width; // channels that the gate reads; 0 for no value embeddings
    double value_gate_gain;
    int64_t smear_width; // channels that the gate reads; 0 for no smear
    bool has_lambdas, has_backout;
};

// How one layer attends.
struct LayerConfig {
    int64_t window;
    float scale; // on the products of queries and keys
    bool has_rope;
};

bool config_check(const Config *config);
LayerConfig config_layer(const Config *config, int64_t layer);
bool config_has_sliding_window(const Config *config); // some layer cannot see the whole context

// Lets the model take sequences of `length` tokens, if that is more than its context.
void config_extend_context(Config *config, int64_t length);

// Embedding tables and the head are padded to a number of rows that suits matrix products.
static inline int64_t config_table_rows(const Config *config) { return round_up(config->vocab_size, VOCAB_PADDING); }

// The model_config of our checkpoints. The caller looks up the architecture that the object names.
json_t *config_to_json(const Config *config);
bool config_from_json(const json_t *object, const Architecture *architecture, Config *config);

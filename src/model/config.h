// A model's sizes and constants. Checkpoints record all of them, so that no later release has to guess.
// docs/model.md explains the terms.
#pragma once

#include "model/architecture.h"

enum { MAX_LAYERS = 256, MAX_PATTERN = 64, VOCAB_PADDING = 64 };

// Slows RoPE's rotations, which stretches a model to a longer context than it first learned.
typedef struct {
    double factor; // frequencies are divided by it; 0 for no scaling
    // Linear scaling slows every frequency, and leaves these at 0. Llama 3's counts the turns that a frequency makes
    // over the original context. It slows those below low_turns, keeps those above high_turns, and blends in between.
    int64_t original_context;
    double low_turns, high_turns; // Transformers' low_freq_factor and high_freq_factor
} RopeScaling;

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
    RopeScaling rope_scaling;
    double local_rope_base; // layers with the short window take this base, and no scaling; 0 if they are as the others
    int64_t no_rope_interval; // the last of every so many layers has no RoPE; 0 if all have it
    int64_t query_scalar;     // attention's scores are divided by its square root; 0 for D
    bool rounds_rotary;       // RoPE's cosines and sines are rounded to bf16
    double qk_gain;           // queries and keys are RMS-normed, and multiplied by this; 0 for no QK norm
    double logit_cap;         // logits become cap * tanh(logit / cap); 0 for no cap
    bool has_tied_head;       // the head is the embedding table
    bool has_exit;            // it is trained with an early exit, and has that exit's gate

    // What nanochat adds to the usual transformer; architectures/nanochat.c defines each.
    int64_t value_gate_width; // channels that the gate reads; 0 for no value embeddings
    double value_gate_gain;
    int64_t smear_width; // channels that the gate reads; 0 for no smear
    bool has_lambdas, has_backout;
};

typedef enum { ROPE_TABLE_MAIN, ROPE_TABLE_LOCAL, ROPE_TABLES } RopeTable; // from rope_base, and local_rope_base

// How one layer attends.
struct LayerConfig {
    int64_t window;
    float scale; // on the products of queries and keys
    bool has_rope;
    RopeTable rope_table;
};

// These sizes, with no windows. The caller sets the MLP's width and the constants.
Config config_of_sizes(const Architecture *architecture, ModelSizes sizes);
void config_set_no_windows(Config *config); // every layer attends to the whole context

bool config_check(const Config *config);
LayerConfig config_layer(const Config *config, int64_t layer);
bool config_is_short_layer(const Config *config, int64_t layer); // the window pattern has an S for it
bool config_has_short_layers(const Config *config);
bool config_has_sliding_window(const Config *config); // some layer cannot see the whole context

// How long rows of text are unless the user says: the context, but a claim of 128k tokens is no size for a batch.
enum { MAX_DEFAULT_ROW = 8192 };
static inline int64_t config_default_row(const Config *config) { return MIN(config->context, MAX_DEFAULT_ROW); }

// Lets the model take sequences of `length` tokens, if that is more than its context.
void config_extend_context(Config *config, int64_t length);

// Embedding tables and the head are padded to a number of rows that suits matrix products.
static inline int64_t config_table_rows(const Config *config) { return round_up(config->vocab_size, VOCAB_PADDING); }

// The model_config of our checkpoints. The caller looks up the architecture that the object names.
json_t *config_to_json(const Config *config);
bool config_from_json(const json_t *object, const Architecture *architecture, Config *config);

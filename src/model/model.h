// A model is its Config and its parameters on a device. create.h makes one, and pass.h runs it.
#pragma once

#include "formats/tensors.h"
#include "graph/device.h"
#include "model/config.h"

#define HEAD_TENSOR "lm_head.weight"

// What a parameter is for. That decides its optimizer, its learning rate, and how it is stored.
typedef enum {
    ROLE_HEAD,            // the unembedding, and an embedding that is tied to it
    ROLE_EMBEDDING,       // of tokens
    ROLE_VALUE_EMBEDDING, // nanochat's, like the next two
    ROLE_RESIDUAL_SCALE,  // resid_lambdas
    ROLE_INPUT_SCALE,     // x0_lambdas
    ROLE_GATE,            // smear's and backout's parameters
    ROLE_VECTOR,          // norms' weights, biases and learned positions
    ROLE_MATRIX,          // of a layer. Muon updates these, and AdamW all the roles above
} Role;

// How a parameter starts. init_normal and its neighbours in declare.h make one.
typedef struct {
    enum { INIT_NORMAL, INIT_UNIFORM, INIT_RAMP } kind;
    double mean, deviation; // if normal
    double from, to;        // the bounds if uniform; the first and last elements of a ramp
} Init;

typedef struct {
    char name[64]; // as in PyTorch's state_dict
    Role role;
    Type type;
    Init init;
    bool is_transposed; // a matrix that is [in, out], where nn.Linear's is [out, in]
    bool is_frozen;     // a base weight under LoRA: it has no gradient, and needs no master copy in f32
    size_t lora_index;  // where its adapter's A is among the parameters, with B next; 0 if it has none
    Variable *variable; // NULL if it exists only packed
    Variable *packed;   // its quantized form, or NULL; see quantized.h
    Variable *scales;   // of each row of `packed`, or NULL if that holds its own
    Variable *rough;    // a large 8-bit head in 4 bits, or NULL; see head.h
} Parameter;

enum { CONTEXT_TO_FIT = -1 }; // see context.h

// See lora.h.
typedef struct {
    int64_t rank; // 0 for no adapter, so that training changes every weight
    double alpha;
} LoraOptions;

// How a model is to be held. {0} is for training.
typedef struct {
    bool inference_only; // so weights need no master copy in f32, and may stay in their mapped file
    bool only_scores;    // and never generates, so it has no use for a rough head
    int weight_bits;     // 16, 8 or 4 to quantize them, for inference only; else 0
    int cache_bits;      // 32, 16 or 8 for the KV cache's type; 0 to choose
    int64_t context;     // in tokens, at most the model's own; 0 for all of that; or CONTEXT_TO_FIT
    bool forces_f32;     // for activations, whatever the device prefers
    int threads;         // that quantize while loading; 0 for one per core
    LoraOptions lora;    // for training only
    bool has_f32_tables; // in training, even those that are only looked up: bf16 would round small updates away
} ModelOptions;

struct Model {
    Config config;
    ModelOptions options;
    Device *device;
    DType dtype;       // of activations
    DType cache_dtype; // of cached keys and values; I32 for graph/byte_rows.h's 8 bits
    ARRAY(Parameter) parameters;
    size_t base_count;           // how many of them are the model's own; an adapter's come after
    Variable *rope[ROPE_TABLES]; // see rope.h; NULL if no layer uses it
    TensorSet files;             // mapped files that its variables borrow from
};

void model_free(Model *model);

Parameter *model_parameter(const Model *model, const char *name); // NULL if absent

// Training changes the parameters from this one on.
static inline size_t model_first_trained(const Model *model) {
    return model->options.lora.rank ? model->base_count : 0;
}

// It has a row for each token of the vocabulary.
static inline bool is_embedding(const Parameter *parameter) {
    return parameter->role == ROLE_HEAD || parameter->role == ROLE_EMBEDDING || parameter->role == ROLE_VALUE_EMBEDDING;
}

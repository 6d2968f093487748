// A model: its architecture's constants, and its parameters on a device.
#pragma once

#include "formats/tensors.h"
#include "graph/device.h"
#include "model/config.h"

// Decides a parameter's optimizer and learning rate.
typedef enum {
    ROLE_HEAD, // and an embedding that is tied to it
    ROLE_EMBEDDING,
    ROLE_VALUE_EMBEDDING,
    ROLE_RESIDUAL_SCALE,
    ROLE_INPUT_SCALE,
    ROLE_GATE,
    ROLE_VECTOR, // norms' weights, biases and learned positions
    ROLE_MATRIX, // the only one that Muon takes
} Role;

typedef struct {
    enum { INIT_NORMAL, INIT_UNIFORM, INIT_RAMP } kind;
    double a, b; // mean and deviation; lowest and highest; first and last
} Init;

typedef struct {
    char name[64];
    Role role;
    Type type;
    Init init;
    Variable *variable;
    Variable *packed, *scales; // what quantized.h puts in its place, or beside it
} Parameter;

typedef struct {
    Config config;
    DType dtype, cache_dtype; // of activations; of cached keys and values
    int weight_bits;          // 16, 8 or 4 if it is quantized; else 0
    Device *device;
    ARRAY(Parameter) parameters;
    Variable *rope;  // [context, head_dim]: each position's cosines, then its sines
    TensorSet files; // that its variables borrow from
} Model;

// The weights are zero until initialized or loaded. With no device, it is good only for counting.
Model *model_new(const Config *config, Device *device);
Model *model_new_quantized(const Config *config, Device *device, int weight_bits); // whatever the device was asked
void model_free(Model *model);

Parameter *model_parameter(const Model *model, const char *name); // NULL if absent

static inline bool is_embedding(const Parameter *parameter) { return parameter->role <= ROLE_VALUE_EMBEDDING; }

typedef struct {
    int64_t parameters;
    int64_t scaling_parameters; // the layers' matrices and the head: what the training horizon is a multiple of
    double flops_per_token;     // forward and backward
} ModelStats;
ModelStats model_stats(const Config *config);

#define HEAD_TENSOR "lm_head.weight"

// For architectures.
void model_declare_tables(Model *model, Init embedding, Init head); // one table, if the head is tied
// Says that the last `count` matrices are only ever used together, by pass_linears. A device may then join them.
void model_group_matrices(Model *model, int count);
void model_declare(Model *model, Role role, Type shape, Init init, const char *format, ...) PRINTF_LIKE(5);

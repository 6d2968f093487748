// Reads checkpoints, ours, upstream's and Transformers'. docs/formats.md describes ours.
#pragma once

#include "checkpoint/layout.h"
#include "formats/tensors.h"
#include "optim/optimizer.h"
#include "tokenizer/tokenizer.h"

#define CHECKPOINT_FORMAT "nanochat.c checkpoint"
#define QUANTIZED_FORMAT "nanochat.c quantized model"
#define DATA_STATE_TENSOR "data_state"
enum { CHECKPOINT_VERSION = 1, QUANTIZED_VERSION = 1 };

typedef struct {
    char *path; // of the weights, or for Transformers' format of their folder
    json_t *meta;
    bool is_ours;
    int weight_bits; // 16, 8 or 4 if it is quantized; else 0
    Config config;
    TensorSet weights;
} Checkpoint;

bool checkpoint_open(Checkpoint *checkpoint, ModelChoice choice); // close it even if this fails
void checkpoint_close(Checkpoint *checkpoint);

bool checkpoint_is_exact(const Checkpoint *checkpoint, const char *purpose); // or else an error: it is quantized

// Any tensor that is missing, misshapen or unknown to the model is refused by name.
bool checkpoint_fits(const Checkpoint *checkpoint, const Model *model);
// `config` is the checkpoint's own, though it may have a longer context.
Model *checkpoint_model(const Checkpoint *checkpoint, const Config *config, Device *device, ModelOptions options);

bool checkpoint_brings_tokenizer(const Checkpoint *checkpoint); // in its own folder
// The tokenizer at `path`, or if that is NULL the checkpoint's own. One that isn't the model's is refused.
Tokenizer *checkpoint_tokenizer(const Checkpoint *checkpoint, const char *path);

bool checkpoint_has_optimizer(const Checkpoint *checkpoint);
int checkpoint_processes(const Checkpoint *checkpoint); // how many of upstream's saved optimizer state
// `data_state`, if not NULL, gets what the row source saved; nothing, if the checkpoint is not ours.
bool checkpoint_load_optimizer(const Checkpoint *checkpoint, Optimizer *optimizer, Ints *data_state);

Fingerprint checkpoint_fingerprint(const Checkpoint *checkpoint); // from a sample of every tensor

// Opens a checkpoint and loads its model and tokenizer. Three formats are read: ours (docs/formats.md), upstream's
// (torch.save files), and Transformers' (a folder with a config.json).
#pragma once

#include "checkpoint/layout.h"
#include "formats/tensors.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

#define CHECKPOINT_FORMAT "nanochat.c checkpoint"
#define QUANTIZED_FORMAT "nanochat.c quantized model"
enum { CHECKPOINT_VERSION = 1, QUANTIZED_VERSION = 1 };

// Its files are mapped, so opening one reads only their headers.
typedef struct {
    char *path;      // of the weights, or for Transformers' format of their folder
    char *adapter;   // the folder of a PEFT adapter that is merged into them, or NULL
    json_t *meta;    // empty for Transformers' format
    bool is_ours;    // this program wrote it
    int weight_bits; // 16, 8 or 4 if it is quantized; else 0
    Config config;
    TensorSet weights; // under our names
} Checkpoint;

bool checkpoint_open(Checkpoint *checkpoint, ModelChoice choice); // close it even if this fails
void checkpoint_close(Checkpoint *checkpoint);

// Fails if the checkpoint is quantized. `purpose` is a verb for the error, such as "train".
bool checkpoint_is_exact(const Checkpoint *checkpoint, const char *purpose);

// As a strict load_state_dict does, refuses by name any tensor that is missing, misshapen or unknown to the model.
bool checkpoint_fits(const Checkpoint *checkpoint, const Model *model);
// `config` is the checkpoint's own, though its context may have been extended.
Model *checkpoint_model(const Checkpoint *checkpoint, const Config *config, Device *device, ModelOptions options);

bool checkpoint_brings_tokenizer(const Checkpoint *checkpoint); // in its own folder
// The tokenizer at `path`, or if that is NULL the checkpoint's own. One that isn't the model's is refused.
Tokenizer *checkpoint_tokenizer(const Checkpoint *checkpoint, const char *path);

// "bfloat16" or "float16" if any of the weights is stored so, or else NULL. The tokenizer of a model from Transformers
// keeps that among its settings, under this key.
const char *half_precision_of(const TensorSet *weights);
#define SOURCE_PRECISION_KEY "source_precision"

// Tells one checkpoint's weights from another's, by a hash of a corner of every tensor.
Fingerprint checkpoint_fingerprint(const Checkpoint *checkpoint);

// The file of the same step: beside model_<step>.safetensors lie meta_<step>.json and optim_<step>.safetensors.
char *checkpoint_sibling(const Checkpoint *checkpoint, const char *part, const char *ending);

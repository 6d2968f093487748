// Opens a checkpoint and loads its model and tokenizer. Three formats are read: ours (docs/formats.md), upstream's
// (torch.save files), and Transformers' (a folder with a config.json).
#pragma once

#include "checkpoint/damage.h"
#include "formats/tensors.h"
#include "model/model.h"
#include "tokenizer/tokenizer.h"

#define CHECKPOINT_FORMAT "nanochat.c checkpoint"
#define QUANTIZED_FORMAT "nanochat.c quantized model"
#define LORA_FORMAT "nanochat.c lora checkpoint"
enum { CHECKPOINT_VERSION = 1, QUANTIZED_VERSION = 1, LORA_VERSION = 1 };

// Its files are mapped, so opening one reads only their headers.
typedef struct {
    char *path;      // of the weights, or for Transformers' format of their folder
    char *adapter;   // the folder of a PEFT adapter that is merged into them, or NULL
    char *hub_name;  // owner/name, if it came from Hugging Face; else NULL
    json_t *meta;    // empty for Transformers' format
    bool is_ours;    // this program wrote it
    int weight_bits; // 16, 8 or 4 if it is quantized; else 0
    Config config;
    TensorSet weights;    // under our names. A LoRA run's are its base's, with its adapter merged in
    TensorSet calibrated; // matrices that calibrate() has rounded and packed, for an export; else empty

    // A step of a LoRA run holds only an adapter, and names the model that it goes on; see checkpoint_lora.c.
    LoraOptions lora;  // its rank is 0 for any other checkpoint
    TensorSet factors; // the adapter's
    Strings bases;     // the paths of its base, of that one's base if it has one, and so on
} Checkpoint;

bool checkpoint_open(Checkpoint *checkpoint, ModelChoice choice); // close it even if this fails
void checkpoint_close(Checkpoint *checkpoint);

// ---- LoRA runs ----

static inline bool checkpoint_is_lora(const Checkpoint *checkpoint) { return checkpoint->lora.rank > 0; }
// As checkpoint_open, but a LoRA run's base is not sought, so it has its `factors` and no `weights`.
bool checkpoint_open_alone(Checkpoint *checkpoint, ModelChoice choice, StepUse use);
// Opens the base that a LoRA run names, alone. The error says if it is missing, or is not what the run trained on.
bool checkpoint_open_base(const Checkpoint *run, Checkpoint *base);
enum { MAX_LORA_CHAIN = 64 }; // of runs, each the base of the next
// The member "base" of the metadata of a LoRA run that is saved in `folder`. NULL and an error if it cannot be a base.
json_t *checkpoint_describe_base(const Checkpoint *base, const char *folder);
bool checkpoint_load_adapter(const Checkpoint *run, Model *model); // into a model with the same LoraOptions

// ---- Loading ----

// Fails if the checkpoint is quantized. `purpose` is a verb for the error, such as "train".
bool checkpoint_is_exact(const Checkpoint *checkpoint, const char *purpose);

// As a strict load_state_dict does, refuses by name any tensor that is missing, misshapen or unknown to the model.
bool checkpoint_fits(const Checkpoint *checkpoint, const Model *model);
// `config` is the checkpoint's own, though its context may have been extended. An adapter that `options` asks for is
// left at zero.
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

char *checkpoint_folder(const Checkpoint *checkpoint); // that holds its weights
// The file of the same step: beside model_<step>.safetensors lie meta_<step>.json and optim_<step>.safetensors.
char *checkpoint_sibling(const Checkpoint *checkpoint, const char *part, const char *ending);

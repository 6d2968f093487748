// A LoRA adapter as PEFT saves it: for some of a base model's matrices W, two thin ones A and B, which stand for
// W + scale * B A. We merge them into the base's weights as it is opened, so nothing else needs to know.
#pragma once

#include "formats/tensors.h"
#include "model/config.h"

#define ADAPTER_CONFIG_FILE "adapter_config.json"
#define ADAPTER_WEIGHTS_FILE "adapter_model.safetensors"
#define ADAPTER_PICKLE_FILE "adapter_model.bin" // from older versions of PEFT
#define PEFT_PREFIX "base_model.model."         // of every tensor's name

bool has_adapter(const char *folder);

// Its base model, as a path or as owner/name on Hugging Face; NULL and an error if it names none. The caller frees it.
char *adapter_base(const char *folder);

// Replaces the tensors of `weights` that the adapter changes. If it changes the embedding or the head, and they were
// tied, `config` unties them. A setting or tensor that we cannot apply is refused by name.
bool adapter_merge(const char *folder, Config *config, TensorSet *weights);

typedef struct {
    double alpha;
    bool is_rank_stabilized; // rsLoRA: the scale is alpha / sqrt(rank), and not alpha / rank
    bool has_our_names;      // for its modules, as a LoRA run saves them, and not Transformers'
    Ints ranks;              // those that its settings name; empty if it has no settings
    TensorSet tensors;
} Adapter;

// As adapter_merge, for one that is already open. `name` is for errors.
bool adapter_apply(const Adapter *adapter, const char *name, Config *config, TensorSet *weights);

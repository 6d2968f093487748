// Opens the model that a command's flags name, with its tokenizer, on the device that they name.
#pragma once

#include "checkpoint/checkpoint.h"
#include "cli/common.h"

// How many of the device's chips a command opens.
typedef enum {
    CHIPS_ONE,       // one, whatever --num-devices says
    CHIPS_ASKED_FOR, // as many as --num-devices says, and otherwise one
    CHIPS_ALL,       // as many as --num-devices says, and otherwise all
} ChipUse;

// Start from {.source, .chips}, declare the flags, parse them, and then open it. Close it even if opening fails.
typedef struct {
    ChipUse chips;
    bool only_scores;          // and never generates
    bool has_no_cache;         // so its context need not shrink to fit one
    bool has_work_for_threads; // besides the model's, such as reading data

    // Set by the flags.
    const Flags *flags;
    const char *source; // base, sft or rl
    const char *tokenizer_path;
    ModelChoice choice;
    DeviceOptions device_options;
    StorageFlags storage;

    // Set by opening.
    Checkpoint checkpoint;
    Tokenizer *tokenizer;
    json_t *generation_config; // from the tokenizer or, if there is none, from the model's folder. May be NULL
    Device *device;
    Model *model;
} Loaded;

void declare_model(Flags *flags, Loaded *loaded);     // the flags that choose a checkpoint and a tokenizer
void declare_inference(Flags *flags, Loaded *loaded); // declare_model's, quantization's and the device's

// Opens everything, and closes the checkpoint once the model holds its weights. Without `needs_tokenizer`, the
// tokenizer is left NULL if the model has none.
bool loaded_open(Loaded *loaded, bool needs_tokenizer);
void loaded_close(Loaded *loaded);

// The steps of loaded_open, in order, for a command that needs only some or has work to do between them.
bool loaded_open_checkpoint(Loaded *loaded);
bool loaded_open_tokenizer(Loaded *loaded, bool needs_tokenizer);
bool loaded_open_device(Loaded *loaded);
bool loaded_open_model(Loaded *loaded);

// Whether this process should keep the model's scores for `nanochat report`. On a pod only the first host does, and a
// quantized model's scores are not its checkpoint's.
bool loaded_records_scores(const Loaded *loaded);

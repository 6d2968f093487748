// Opens the model that a command's flags name.
#pragma once

#include "checkpoint/checkpoint.h"
#include "cli/common.h"

// A model that is chosen by flags and then opened. Start from {.source}.
typedef struct {
    const char *source, *tokenizer_path;
    ModelChoice choice;
    DeviceOptions device_options;
    QuantizationFlags quantization;
    enum { CHIPS_ONE, CHIPS_ASKED_FOR, CHIPS_ALL } chips; // that it opens; the second is one without --num-devices
    Checkpoint checkpoint;
    Tokenizer *tokenizer;
    Device *device;
    Model *model;
} Loaded;

void declare_model(Flags *flags, Loaded *loaded);
void declare_inference(Flags *flags, Loaded *loaded); // those, the device's, and --quant
bool loaded_open_checkpoint(Loaded *loaded);
// Without `needs_tokenizer`, the tokenizer is NULL if the model has none.
bool loaded_open_tokenizer(Loaded *loaded, bool needs_tokenizer);
bool loaded_open_device(Loaded *loaded);
bool loaded_open_model(Loaded *loaded); // once the checkpoint and the device are open
bool loaded_open(Loaded *loaded, bool needs_tokenizer);
void loaded_close(Loaded *loaded);

// A prompt given as --ids or as --prompt, which gets a <|bos|> in front.
typedef struct {
    const char *ids, *text;
} PromptFlags;
void declare_prompt(Flags *flags, PromptFlags *prompt);
bool loaded_open_with_prompt(Loaded *loaded, PromptFlags prompt, Ints *ids);

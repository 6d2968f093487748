// The flags and output that several commands share.
#pragma once

#include "cli/flags.h"
#include "engine/engine.h"
#include "engine/reply.h"
#include "model/checkpoint.h"
#include "train/recipe.h"

void print_json(json_t *document); // and frees it
void print_ids(const int32_t *ids, size_t count);
bool stream_token(ReplyText *reply, int32_t token); // false once nobody is reading
void stream_end(ReplyText *reply);

void declare_threads(Flags *flags, int64_t *threads);
void declare_seed(Flags *flags, int64_t *seed);
void declare_device(Flags *flags, DeviceOptions *device);
void declare_quantization(Flags *flags, DeviceOptions *device);
void declare_sampling(Flags *flags, Sampling *sampling, int64_t *max_tokens, int64_t *seed); // `seed` may be NULL

// Start from {0}, or with other defaults in `options`.
typedef struct {
    EngineOptions options;
    bool is_lossless;
} EngineFlags;
void declare_exit(Flags *flags, EngineFlags *engine);
void declare_engine(Flags *flags, EngineFlags *engine); // those, and its sizes
bool decide_engine(EngineFlags engine, const Config *config, EngineOptions *options);

// A model that is chosen by flags and then opened. Start from {.source}.
typedef struct {
    const char *source, *tokenizer_path;
    ModelChoice choice;
    DeviceOptions device_options;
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
bool loaded_open(Loaded *loaded, bool needs_tokenizer);
void loaded_close(Loaded *loaded);

// A prompt given as --ids or as --prompt, which gets a <|bos|> in front.
typedef struct {
    const char *ids, *text;
} PromptFlags;
void declare_prompt(Flags *flags, PromptFlags *prompt);
bool loaded_open_with_prompt(Loaded *loaded, PromptFlags prompt, Ints *ids);

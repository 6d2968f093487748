// The flags that several commands share.
#pragma once

#include "cli/flags.h"
#include "engine/engine.h"
#include "model/model.h"
#include "train/stages/recipe.h"

void declare_threads(Flags *flags, int64_t *threads);
void declare_seed(Flags *flags, int64_t *seed);
void declare_device(Flags *flags, DeviceOptions *device);

typedef struct {
    const char *quant, *cache_dtype; // NULL if not given
} QuantizationFlags;
void declare_quantization(Flags *flags, QuantizationFlags *given);
ModelOptions inference_options(QuantizationFlags given, const DeviceOptions *device);

void declare_sampling(Flags *flags, Sampling *sampling, int64_t *max_tokens, int64_t *seed); // `seed` may be NULL

// Start from {0}, or with other defaults in `options`.
typedef struct {
    EngineOptions options;
    bool is_lossless;
} EngineFlags;
void declare_exit(Flags *flags, EngineFlags *engine);
void declare_engine(Flags *flags, EngineFlags *engine); // those, and its sizes
bool decide_engine(EngineFlags engine, const Config *config, EngineOptions *options);

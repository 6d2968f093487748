// Flags that many commands share: the seed, the device, and how a model's weights and KV cache are stored.
#pragma once

#include "cli/flags.h"
#include "device/open.h"
#include "model/model.h"

enum { DEFAULT_SEED = 42 };

void declare_seed(Flags *flags, int64_t *seed);
void declare_threads(Flags *flags, int64_t *threads);
void declare_device(Flags *flags, DeviceOptions *device); // --threads among them

// For a command that has no other work for --threads.
void note_idle_threads(const Flags *flags, const Device *device);

// Each is NULL or 0 if it was not given.
typedef struct {
    const char *quant;
    const char *cache_dtype;
    int64_t context;
} StorageFlags;
void declare_storage(Flags *flags, StorageFlags *given);

// The options for a model that will not be trained.
ModelOptions inference_options(StorageFlags given, const DeviceOptions *device);

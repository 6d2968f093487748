// Finds and opens a back end.
#pragma once

#include "graph/device.h"

typedef struct {
    const char *name;  // auto, cpu or xla-cpu; NULL for $NANOCHAT_DEVICE, and failing that auto
    const char *dtype; // f32 or bf16; NULL for the device's own
    int64_t threads;   // for cpu; 0 for one per core
} DeviceOptions;

// A device that is asked for and missing is an error, never a reason to use another.
Device *device_open(DeviceOptions options);

// Finds and opens a back end.
#pragma once

#include "base/text.h"
#include "graph/device.h"

typedef struct {
    const char *name;        // auto, cpu, xla-cpu, cuda or tpu; NULL for $NANOCHAT_DEVICE, and failing that auto
    const char *dtype;       // f32 or bf16; NULL for the device's own
    const char *attention;   // plain; emulated, for the TPU's kernels as plain ops; NULL or fused for the device's own
    int64_t threads;         // for cpu; 0 for one per core
    bool inference_only;     // so that XLA takes memory as it is needed, and not nearly all at the start
    int64_t replicas;        // 0 for every chip
    const char *dump_folder; // gets the text of each XLA program; NULL for $NANOCHAT_DUMP_PROGRAMS, or none
} DeviceOptions;

// A device that is asked for and missing is an error, never a reason to use another. So is a TPU that `auto` finds and
// cannot open.
Device *device_open(DeviceOptions options);

// A slice of TPUs, named as Google sells it, or a machine with GPUs, to compile for without having it. Unless it
// `compiles`, it needs no plugin, and only prints its programs. Call this before starting any thread.
typedef struct {
    Device *device;
    int chips;
    double peak_flops; // of all its devices in use
} PlannedDevice;
bool device_open_planned(DeviceOptions options, const char *topology, bool compiles, PlannedDevice *planned);

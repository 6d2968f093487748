// Turns --device and its related flags into a Device, as torch.device does. `cpu` is our own back end. The others are
// XLA, each through its PJRT plugin (plugins.h).
#pragma once

#include "base/text.h"
#include "graph/device.h"

typedef struct {
    const char *name;        // auto, cpu, xla-cpu, cuda or tpu; NULL for $NANOCHAT_DEVICE, and failing that auto
    const char *dtype;       // f32 or bf16; NULL for the device's own
    const char *attention;   // NULL or fused: the device's kernel; plain: none; emulated: the TPU's, as plain ops
    int64_t threads;         // for cpu; 0 for one per core
    bool inference_only;     // so that XLA takes memory as it is needed, and not nearly all at the start
    int64_t replicas;        // 0 for every chip
    const char *dump_folder; // gets the text of each XLA program; NULL for $NANOCHAT_DUMP_PROGRAMS, or none
} DeviceOptions;

// A device that is asked for and missing is an error, never a reason to use another. So is a TPU that `auto` finds and
// cannot open.
Device *device_open(DeviceOptions options);

// A stand-in for hardware that is not here. Programs can be compiled for it and their cost estimated, but not run.
typedef struct {
    Device *device;
    int chips;
    double peak_flops; // of all its devices in use
} PlannedDevice;
// `topology` is a slice of TPUs, named as Google sells it, or a machine with GPUs: "v6e-8" or "h100-8". Unless it
// `compiles`, it needs no plugin, and only prints its programs. Call this before starting any thread.
bool device_open_planned(DeviceOptions options, const char *topology, bool compiles, PlannedDevice *planned);

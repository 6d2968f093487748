// NVIDIA's cards, as XLA's compiler needs them described when none is present. This file needs no plugin.
#pragma once

#include "base/text.h"

// A card's compute capability is NVIDIA's version number for its architecture. Here it is one number: 90 for 9.0.
enum { AMPERE = 80, HOPPER = 90 };

// XLA takes this much of a card for its buffers. cuDNN, NCCL and CUDA graphs need the rest.
static const double GPU_MEMORY_SHARE = 0.92;

// A "core" is XLA's word for a streaming multiprocessor (SM). Bandwidths are in bytes a second.
typedef struct {
    const char *name; // as --topology spells it
    const char *kind; // for people
    int capability;
    int cores;
    int fpus_per_core; // for f32
    int threads_per_core;
    int l2_mib;
    int shared_kib_per_core, shared_kib_per_block; // of CUDA's shared memory
    double clock;                                  // in Hz
    double memory_bytes;
    double memory_bandwidth;
    double flops;          // a second, in dense matmuls of the type that we use on it
    double link_bandwidth; // to the other cards, in one direction
} Gpu;

typedef struct {
    const Gpu *gpu;
    int cards;
} GpuMachine;

bool gpu_machine_named(const char *name, GpuMachine *machine); // such as h100-8; false, with no error, for any other
char *gpu_target_config(const Gpu *gpu); // XLA's GpuTargetConfigProto, as text; the caller frees it

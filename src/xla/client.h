// The state of an open XLA device, which the files of this back end share. Its core is a PJRT client: the plugin's
// handle on the chips.
#pragma once

#include "graph/device.h"
#include "xla/estimate/chips.h"
#include "xla/options.h"
#include "xla/pjrt.h"

// A chip on this host, and the replica that it runs.
typedef struct {
    PJRT_Device *device;
    int replica;
} LocalDevice;

// Whether the fused attention kernel passed its check for one shape. See kernels/attention_check.h.
typedef struct {
    int64_t length, heads, kv_heads, head_dim, window;
    bool passed;
} KernelCheck;

typedef struct {
    Device device; // first, so that a Device * can be cast to an Xla *
    const PJRT_Api *api;
    const Chip *chip;  // NULL unless it is a TPU that we know
    int capability;    // a GPU's compute capability, such as 90 for 9.0; else 0
    char *cuda_folder; // holds the ptxas, NVIDIA's assembler, that came with a CUDA plugin; or NULL
    char *dump_folder;
    FusedAttention attention;
    ARRAY(KernelCheck) kernel_checks;
    int *device_ids; // [replicas]: the plugin's id for the chip that runs each

    // A planned device leaves the client NULL, and has no local devices and no identity.
    PJRT_Client *client;
    ARRAY(LocalDevice) local;
    Text identity;  // for the cache: all that a compiled program depends on, beside its own text and options
    void *profiler; // the plugin's, while a trace is being recorded
} Xla;

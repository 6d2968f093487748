// The back end that compiles graphs with XLA and runs them through a PJRT plugin.
#pragma once

#include "graph/device.h"
#include "xla/chips.h"

typedef enum {
    ATTENTION_PLAIN,
    ATTENTION_MOSAIC,
    ATTENTION_CUDNN,
    ATTENTION_EMULATED, // the Mosaic kernels' bodies, as plain ops
} FusedAttention;

typedef struct {
    const char *name; // xla-cpu, cuda or tpu
    const char *plugin;
    int replicas; // 0 for every device; xla-cpu makes as many as are asked for
    FusedAttention attention;
} XlaOptions;

Device *xla_open(XlaOptions options);

// A slice of TPUs that is not here. Its programs compile, and come with estimates, but cannot run. Open it before any
// other XLA device, and before starting threads.
Device *xla_open_planned(XlaOptions options, TpuSlice slice);

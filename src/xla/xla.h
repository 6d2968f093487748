// The back end that compiles graphs with XLA and runs them through a PJRT plugin.
#pragma once

#include "graph/device.h"
#include "xla/estimate/chips.h"
#include "xla/estimate/gpus.h"

typedef enum {
    ATTENTION_PLAIN,
    ATTENTION_MOSAIC,
    ATTENTION_CUDNN,
    ATTENTION_EMULATED, // the Mosaic kernels' bodies, as plain ops
} FusedAttention;

typedef struct {
    const char *name;   // xla-cpu, cuda or tpu
    const char *plugin; // NULL, for a device that is planned for, to print programs and not compile them
    int replicas;       // 0 for every device; xla-cpu makes as many as are asked for
    FusedAttention attention;
    bool trains;             // so that it will want nearly all the memory
    const char *dump_folder; // gets each program's text; or NULL
} XlaOptions;

Device *xla_open(XlaOptions options);

// Chips that are not here. Their programs compile, and come with estimates, but cannot run. Open them before any other
// XLA device, and before starting threads.
Device *xla_plan_for_tpus(XlaOptions options, TpuSlice slice);
Device *xla_plan_for_gpus(XlaOptions options, GpuMachine machine);

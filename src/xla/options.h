// What a caller can ask of an XLA device when opening it.
#pragma once

#include <stdbool.h>

// How attention on whole sequences is computed.
typedef enum {
    ATTENTION_PLAIN,    // from ordinary ops, which XLA fuses as it sees fit
    ATTENTION_MOSAIC,   // by our TPU kernel, kernels/tpu_attention.h
    ATTENTION_CUDNN,    // by NVIDIA's kernel, kernels/cudnn_attention.h
    ATTENTION_EMULATED, // by the TPU kernel's body, run as ordinary ops on any device
} FusedAttention;

typedef struct {
    const char *name;   // xla-cpu, cuda or tpu
    const char *plugin; // its path. A planned device takes NULL, and then prints programs without compiling them
    int replicas;       // 0 for one on every chip; xla-cpu makes as many devices as are asked for
    FusedAttention attention;
    bool trains;             // a GPU then reserves nearly all its memory at the start
    const char *dump_folder; // gets each program's StableHLO; or NULL
} XlaOptions;

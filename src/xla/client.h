// What the files of this back end share.
#pragma once

#include "graph/device.h"
#include "xla/chips.h"
#include "xla/pjrt.h"
#include "xla/xla.h"

typedef struct {
    PJRT_Device *device;
    int replica;
} LocalDevice;

// Whether a fused attention kernel passed its check, for one shape.
typedef struct {
    int64_t length, heads, groups, head_dim, window;
    bool passed;
} Verdict;

typedef struct {
    Device device;
    const PJRT_Api *api;
    const Chip *chip; // NULL unless it is a TPU that we know
    FusedAttention attention;
    ARRAY(Verdict) verdicts;
    int *device_ids; // of each replica
    // The rest is unused by a device that is only planned for.
    PJRT_Client *client;
    ARRAY(LocalDevice) local;
    Text identity; // all that a compiled program depends on, beside its own text and options
    void *profiler;
} Xla;

// A graph as PJRT takes it.
typedef struct {
    Text code, options;
    PJRT_Program program;
} Source;
bool source_of(const Xla *xla, Graph *graph, const char *const *flags, Source *source); // `flags` may be NULL
void source_free(Source *source);

// Records the program's needs. A donation that XLA ignored is an error: it would pass every test and double the memory.
bool inspect_executable(const Xla *xla, PJRT_Executable *executable, Program *program);

// From the cache of compiled programs, or else by compiling and adding to it.
PJRT_LoadedExecutable *load_or_compile(Xla *xla, const Source *source);

Value checked_attention(Device *device, const RotaryAttention *attention);
bool start_profile(Device *device);
bool finish_profile(Device *device, const char *folder);

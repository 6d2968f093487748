// What the files of this back end share.
#pragma once

#include "graph/device.h"
#include "os/file.h"
#include "xla/estimate/chips.h"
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
} KernelCheck;

typedef struct {
    Device device;
    const PJRT_Api *api;
    const Chip *chip;  // NULL unless it is a TPU that we know
    int capability;    // of a GPU, as gpus.h writes it; else 0
    char *cuda_folder; // with the ptxas that came with a CUDA plugin; or NULL
    char *dump_folder;
    FusedAttention attention;
    ARRAY(KernelCheck) kernel_checks;
    int *device_ids; // of each replica
    // The rest is unused by a device that is only planned for.
    PJRT_Client *client;
    ARRAY(LocalDevice) local;
    Text identity; // all that a compiled program depends on, beside its own text and options
    void *profiler;
} Xla;

// Sets what follows from the kind of chip, which is in `chip` or `capability`: precision, attention and sizes.
void xla_adapt_to_chip(Xla *xla, XlaOptions options);
void xla_free_settings(Xla *xla); // what a device that is present and one that is planned for both have

// Adds the compiler's flags for this graph on this device, each as "name=value".
void add_compiler_flags(const Xla *xla, const Graph *graph, Strings *flags);
char *find_cuda_folder(const char *plugin); // NULL if NVIDIA's wheels are not beside it

// A graph as PJRT takes it.
typedef struct {
    Text code, options;
    PJRT_WITH_SPARE(PJRT_Program) program;
} Source;
bool source_of(const Xla *xla, Graph *graph, const char *const *flags, Source *source); // `flags` may be NULL
void source_point_to_code(Source *source);                                              // fills in `program`
bool source_dump(const Xla *xla, const char *name, const Source *source);               // if the device is asked to
void source_free(Source *source);

// Records the program's needs. A donation that XLA ignored is an error: it would pass every test and double the memory.
bool inspect_executable(const Xla *xla, PJRT_Executable *executable, Program *program);

// From the cache of compiled programs, or else by compiling and adding to it.
PJRT_LoadedExecutable *load_or_compile(Xla *xla, const Source *source);

Value checked_attention(Device *device, const RotaryAttention *attention);
bool start_profile(Device *device);
bool finish_profile(Device *device, const char *folder);

// A planned device: one that this machine doesn't have. XLA compiles ahead of time for a description of it, which PJRT
// calls a topology, and the compiler's dumps then say what each op costs. This is what TPUs and GPUs share.
#pragma once

#include "xla/source.h"

// The first member of a TPU's or a GPU's own struct.
typedef struct Planned Planned;
struct Planned {
    Xla xla;
    PJRT_TopologyDescription *topology; // NULL if programs are only printed
    char *folder;                       // for the compiler's dumps
    const char *dump_flags[2];          // more compiler flags that `after_compiling` needs; or NULL

    bool (*before_compiling)(Planned *planned, const Graph *graph); // may be NULL
    // Estimates from the folder `dumps`. It is called even if compiling failed: `dumps` is then NULL, and it returns
    // false.
    bool (*after_compiling)(Planned *planned, const char *dumps, Estimate *estimate);
    void (*before_closing)(Planned *planned); // may be NULL
};

// Fills in the device, once `xla.chip` or `xla.capability` is set. Whatever it returns, device_close frees `planned`.
bool planned_start(Planned *planned, XlaOptions options, const char *kind, int devices, double memory_bytes);
// Loads the plugin, and has it describe the topology of that name.
bool planned_load(Planned *planned, const char *plugin, const char *topology, const PJRT_NamedValue *settings,
                  size_t count);
PJRT_Executable *planned_compile_source(const Planned *planned, const Source *source); // NULL and an error on failure
bool map_dump(const char *folder, const char *pattern, Slice *contents);               // the largest file that matches

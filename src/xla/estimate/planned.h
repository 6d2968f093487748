// A device that is not here: XLA compiles for a description of it, and its dumps say what each op costs.
#pragma once

#include "xla/client.h"

// A TPU's or a GPU's own struct starts with this.
typedef struct Planned Planned;
struct Planned {
    Xla xla;
    PJRT_TopologyDescription *topology;                    // NULL if programs are only printed
    char *folder;                                          // for the compiler's dumps
    const char *dump_flags[2];                             // what else `price` needs of the compiler; or NULL
    bool (*prepare)(Planned *planned, const Graph *graph); // before each compilation; may be NULL
    // After each compilation, even one that failed: `dumps` is then NULL.
    bool (*cost)(Planned *planned, const char *dumps, Estimate *estimate);
    void (*finish)(Planned *planned); // may be NULL
};

// Fills in the device, once `xla.chip` or `xla.capability` is set. Whatever it returns, device_close frees `planned`.
bool planned_start(Planned *planned, XlaOptions options, const char *kind, int devices, double memory_bytes);
bool planned_load(Planned *planned, const char *plugin, const char *topology, const PJRT_NamedValue *settings,
                  size_t count);
PJRT_Executable *planned_compile_source(const Planned *planned, const Source *source);
bool map_dump(const char *folder, const char *pattern, Slice *contents); // the largest file that matches

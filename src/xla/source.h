// A graph in the form that a plugin compiles.
#pragma once

#include "xla/client.h"

typedef struct {
    Text code;                             // StableHLO
    Text options;                          // see compile_options.h
    PJRT_WITH_SPARE(PJRT_Program) program; // points to `code`
} Source;

// Rewrites the graph in primitive ops, and prints it. `extra_flags` is NULL, or a list of "name=value" ending in NULL.
bool source_of(const Xla *xla, Graph *graph, const char *const *extra_flags, Source *source);
void source_point_to_code(Source *source); // fills in `program`, after `code` has changed
// Writes the code to the device's dump folder, if it has one.
bool source_dump(const Xla *xla, const char *name, const Source *source);
void source_free(Source *source);

// Compiles programs, and launches them on each of this host's chips. These are members of Backend (graph/device.h).
#pragma once

#include "graph/device.h"

bool xla_compile(Program *program);
bool xla_start(Program *program, const void *const *feeds, void *const *fetches);
bool xla_finish(Program *program);
void xla_discard(Program *program);
bool xla_clear(Variable *const *variables, size_t count);

// Buffers and launches, on each of this host's devices.
#pragma once

#include "xla/client.h"

bool xla_write(Variable *variable, const void *data);
bool xla_clear(Variable *const *variables, size_t count);
bool xla_read(const Variable *variable, void *data);
void xla_release(Variable *variable);
bool xla_compile(Program *program);
bool xla_start(Program *program, const void *const *feeds, void *const *fetches);
bool xla_finish(Program *program);
void xla_discard(Program *program);

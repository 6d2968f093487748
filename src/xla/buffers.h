// Moves tensors between the host and the chips. A PJRT buffer is one tensor in one chip's memory.
#pragma once

#include "xla/client.h"

// `data` may be reused as soon as this returns. If it `is_sharded`, it holds every replica's part, each of this `type`,
// and the chip gets its own. NULL and an error on failure.
PJRT_Buffer *buffer_upload(const Xla *xla, LocalDevice to, Type type, const void *data, bool is_sharded);
// `data` is filled once the event `done` has been awaited.
bool buffer_start_download(const Xla *xla, PJRT_Buffer *buffer, Type type, void *data, PJRT_Event **done);
void buffer_destroy(const Xla *xla, PJRT_Buffer *buffer); // which may be NULL

// A variable's storage is an array with a buffer for each local device.
static inline PJRT_Buffer **variable_buffers(const Variable *variable) { return variable->storage; }

// These are members of Backend (graph/device.h).
bool xla_write(Variable *variable, const void *data);
bool xla_read(const Variable *variable, void *data);
void xla_release(Variable *variable);

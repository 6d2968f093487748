// XLA's CompileOptionsProto, which is small enough to encode by hand.
#pragma once

#include "base/text.h"

// `device_ids`, if not NULL, places each replica. `flags` is a NULL-terminated list of "name=value".
void encode_compile_options(int replicas, const int *device_ids, const char *const *flags, Text *out);

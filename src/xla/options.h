// XLA's CompileOptionsProto, which is small enough to encode by hand.
#pragma once

#include "os/file.h"

// `device_ids`, if not NULL, places each replica. Each flag is "name=value".
void encode_compile_options(int replicas, const int *device_ids, const Strings *flags, Text *out);

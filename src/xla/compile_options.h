// The options that go to the compiler with a program. PJRT takes them as a serialized protocol buffer, XLA's
// CompileOptionsProto.
#pragma once

#include "os/file.h"

// `device_ids`, if not NULL, names the chip for each replica. Each flag is "name=value".
void encode_compile_options(int replicas, const int *device_ids, const Strings *flags, Text *out);

// XLA's CompileOptionsProto, which is small enough to encode by hand.
#pragma once

#include "base/text.h"

void encode_compile_options(int replicas, Text *out);

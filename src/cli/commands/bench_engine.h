// The subjects of `bench` that measure the engine.
#pragma once

#include "cli/flags.h"

bool bench_infer(Flags *flags);
bool bench_batch(Flags *flags);

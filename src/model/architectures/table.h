// The architectures that this program has.
#pragma once

#include "model/architecture.h"

extern const Architecture NANOCHAT; // which base-train makes, and upstream's checkpoints hold

const Architecture *architecture_named(const char *name); // NULL and an error if there is none

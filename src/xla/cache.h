// Keeps compiled programs on disk between runs, since XLA can take minutes to compile one.
#pragma once

#include "xla/source.h"

// Loads the program from the cache, or else compiles it and adds it there. NULL and an error if it doesn't compile.
PJRT_LoadedExecutable *load_or_compile(Xla *xla, const Source *source);

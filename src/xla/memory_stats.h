// How much memory a compiled program needs, according to the compiler.
#pragma once

#include "xla/client.h"

// Sets the program's code_bytes and temporary_bytes, if the plugin knows them.
//
// A program donates each variable that it assigns: it asks XLA to write the new value over the old. If XLA doesn't,
// this fails, because the silent copy would pass every test and double the memory.
bool record_memory_stats(const Xla *xla, PJRT_Executable *executable, Program *program);

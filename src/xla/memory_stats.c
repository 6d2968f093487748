// Reads a compiled program's memory statistics, and checks that it updates its variables in place.
#include "xla/memory_stats.h"

static int64_t donated_bytes(const Graph *graph) {
    int64_t bytes = 0;
    for (size_t i = 0; i < graph->bindings.count; i++) {
        Value assigned = graph->bindings.items[i].after;
        if (assigned) bytes += (int64_t)type_bytes(assigned->type);
    }
    return bytes;
}

bool record_memory_stats(const Xla *xla, PJRT_Executable *executable, Program *program) {
    PJRT_ARGUMENTS(memory, Executable_GetCompiledMemoryStats, .executable = executable);
    if (!PJRT_CALL(xla->api, Executable_GetCompiledMemoryStats, &memory)) return true; // a plugin need not know
    int64_t in_place = memory.alias_size_in_bytes; // of the outputs that take over an argument's memory
    program->code_bytes = memory.generated_code_size_in_bytes;
    program->temporary_bytes = memory.temp_size_in_bytes + memory.output_size_in_bytes - in_place;
    int64_t donated = donated_bytes(program->graph);
    if (in_place < donated)
        return fail("XLA updates only %lld of %lld bytes of state in place", (long long)in_place, (long long)donated);
    return true;
}

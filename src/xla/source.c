#include "xla/client.h"
#include "xla/options.h"
#include "xla/stablehlo.h"

bool source_of(const Xla *xla, Graph *graph, const char *const *flags, Source *source) {
    graph_prune(graph);
    graph_expand(graph);
    if (!graph_check(graph)) return false;
    graph_prune(graph);
    print_stablehlo(graph, xla->device.replicas, &source->code);
    source_point_to_code(source);

    AUTO(strings_free) Strings all_flags = {0};
    for (; flags && *flags; flags++) PUSH(&all_flags, format_string("%s", *flags));
    add_compiler_flags(xla, graph, &all_flags);
    encode_compile_options(xla->device.replicas, xla->device_ids, &all_flags, &source->options);
    return true;
}

void source_point_to_code(Source *source) {
    source->program.value = (PJRT_Program){.struct_size = PJRT_Program_STRUCT_SIZE,
                                           .code = source->code.items,
                                           .code_size = source->code.count,
                                           .format = "mlir",
                                           .format_size = 4};
}

bool source_dump(const Xla *xla, const char *name, const Source *source) {
    if (!xla->dump_folder) return true;
    AUTO_FREE char *path = format_string("%s/%s.mlir", xla->dump_folder, name);
    return write_file(path, text_slice(&source->code));
}

void source_free(Source *source) {
    text_free(&source->code);
    text_free(&source->options);
}

bool inspect_executable(const Xla *xla, PJRT_Executable *executable, Program *program) {
    const Graph *graph = program->graph;
    PJRT_ARGUMENTS(memory, Executable_GetCompiledMemoryStats, .executable = executable);
    if (!PJRT_CALL(xla->api, Executable_GetCompiledMemoryStats, &memory)) return true; // a plugin need not know
    program->code_bytes = memory.generated_code_size_in_bytes;
    program->temporary_bytes = memory.temp_size_in_bytes + memory.output_size_in_bytes - memory.alias_size_in_bytes;
    int64_t donated = 0;
    for (size_t i = 0; i < graph->bindings.count; i++)
        if (graph->bindings.items[i].after) donated += (int64_t)type_bytes(graph->bindings.items[i].after->type);
    return memory.alias_size_in_bytes >= donated || fail("XLA updates only %lld of %lld bytes of state in place",
                                                         (long long)memory.alias_size_in_bytes, (long long)donated);
}

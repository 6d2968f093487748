// Turns a graph into StableHLO text, with the compiler's options for this device.
#include "xla/source.h"

#include "os/file.h"
#include "xla/compile_options.h"
#include "xla/stablehlo.h"
#include "xla/tuning.h"

bool source_of(const Xla *xla, Graph *graph, const char *const *extra_flags, Source *source) {
    graph_prune(graph);
    graph_expand(graph);
    if (!graph_check(graph)) return false;
    graph_prune(graph); // again, as a coarse op's definition may compute results that nothing uses
    if (!print_stablehlo(graph, xla->device.replicas, &source->code)) return false;
    source_point_to_code(source);

    AUTO(strings_free) Strings flags = {0};
    for (size_t i = 0; extra_flags && extra_flags[i]; i++) PUSH(&flags, format_string("%s", extra_flags[i]));
    add_compiler_flags(xla, graph, &flags);
    encode_compile_options(xla->device.replicas, xla->device_ids, &flags, &source->options);
    return true;
}

void source_point_to_code(Source *source) {
    static const char format[] = "mlir";
    source->program.value = (PJRT_Program){.struct_size = PJRT_Program_STRUCT_SIZE,
                                           .code = source->code.items,
                                           .code_size = source->code.count,
                                           .format = format,
                                           .format_size = strlen(format)};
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

// What every back end has in common: attention's choice of kernel, and compiling and running programs.
#include "graph/device.h"

#include "graph/ops.h"

void device_close(Device *device) {
    if (device) device->backend->close(device);
}

Device device_for_counting(const Device *device) {
    return (Device){.replicas = device->replicas, .dtype = device->dtype};
}

void device_share_host_memory(Device *device, int64_t available_bytes) {
    if (device->is_accelerator) return;
    device->memory_bytes = MIN(device->memory_bytes, available_bytes / device->replicas);
}

bool device_is_asynchronous(const Device *device) { return device->backend->finish; }

Value device_fused_attention(Device *device, const RotaryAttention *attention) {
    if (attention->layout.ends) return NULL; // the kernels know only the causal mask
    return device->backend->fused_attention ? device->backend->fused_attention(device, attention) : NULL;
}

Value device_attention(Device *device, const RotaryAttention *attention) {
    Value fused = device_fused_attention(device, attention);
    return fused ? fused : op_rotary_attention(attention);
}

bool device_start_profile(Device *device) {
    if (!device->backend->start_profile) return fail("the %s device has no profiler for XProf", device->name);
    return device->backend->start_profile(device);
}

bool device_finish_profile(Device *device, const char *folder) {
    return device->backend->finish_profile(device, folder);
}

Graph *graph_new_for(const Device *device, const char *name) {
    Graph *graph = graph_new(name);
    graph->is_for_gpu = device->is_gpu;
    return graph;
}

Program *program_compile(Device *device, Graph *graph) {
    Program *program = NEW(Program, 1);
    *program = (Program){.device = device, .graph = graph};
    if (graph_check(graph) && device->backend->compile(program)) return program;
    program_free(program);
    return NULL;
}

void program_free(Program *program) {
    if (!program) return;
    if (program->compiled) program->device->backend->discard(program);
    graph_free(program->graph);
    estimate_free(program->estimate);
    free(program->estimate);
    free(program);
}

// A variable that was never written reads as zeros.
static bool clear_unwritten(const Program *program) {
    const Graph *graph = program->graph;
    const Backend *backend = program->device->backend;
    ARRAY(Variable *) unwritten = {0};
    for (size_t i = 0; i < graph->bindings.count; i++) {
        Variable *variable = graph->bindings.items[i].before->attributes.variable;
        if (!variable->storage) PUSH(&unwritten, variable);
    }
    bool ok = true;
    if (unwritten.count && backend->clear && program->device->is_accelerator)
        ok = backend->clear(unwritten.items, unwritten.count);
    else
        for (size_t i = 0; i < unwritten.count && ok; i++) ok = backend->write(unwritten.items[i], NULL);
    free(unwritten.items);
    return ok;
}

bool program_start(Program *program, const void *const *feeds, void *const *fetches) {
    const Graph *graph = program->graph;
    Device *device = program->device;
    if (!clear_unwritten(program)) return false;
    for (size_t i = 0; i < graph->feeds.count; i++)
        device->stats.bytes_to_device += (int64_t)type_bytes(graph->feeds.items[i]->type);
    for (size_t i = 0; fetches && i < graph->fetches.count; i++)
        // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): there is one for each
        if (fetches[i]) device->stats.bytes_to_host += (int64_t)type_bytes(graph->fetches.items[i]->type);
    return device->backend->start(program, feeds, fetches);
}

bool program_finish(Program *program) {
    const Backend *backend = program->device->backend;
    return !backend->finish || backend->finish(program);
}

bool program_run(Program *program, const void *const *feeds, void *const *fetches) {
    return program_start(program, feeds, fetches) && program_finish(program);
}

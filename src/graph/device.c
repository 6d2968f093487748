#include "graph/device.h"

#include <assert.h>

#include "graph/joined.h"
#include "graph/ops.h"

void device_close(Device *device) {
    if (device) device->backend->close(device);
}

Value device_attention(Device *device, const RotaryAttention *attention) {
    Value fused = device->backend->fused_attention ? device->backend->fused_attention(device, attention) : NULL;
    return fused ? fused : op_rotary_attention(attention);
}

Variable *variable_new(Device *device, Type type) {
    Variable *variable = NEW(Variable, 1);
    *variable = (Variable){.device = device, .type = type};
    if (device) device->variable_bytes += (int64_t)type_bytes(type);
    return variable;
}

Variable *variable_new_sharded(Device *device, Type whole) {
    assert(whole.rank && whole.dims[0] % device->replicas == 0);
    Variable *variable = variable_new(device, with_dim(whole, 0, whole.dims[0] / device->replicas));
    variable->is_sharded = device->replicas > 1;
    return variable;
}

Variable *variable_borrow(Device *device, Type type, const void *data) {
    assert(device->shares_memory);
    Variable *variable = variable_new(device, type);
    variable->storage = (void *)data;
    variable->is_borrowed = true;
    return variable;
}

void variable_free(Variable *variable) {
    if (!variable) return;
    if (variable->storage && !variable->is_borrowed) variable->device->backend->release(variable);
    if (variable->joined)
        joined_leave(variable);
    else if (variable->device)
        variable->device->variable_bytes -= (int64_t)type_bytes(variable->type);
    free(variable);
}

Type variable_whole_type(const Variable *variable) {
    Type type = variable->type;
    return variable->is_sharded ? with_dim(type, 0, type.dims[0] * variable->device->replicas) : type;
}

bool variable_write(Variable *variable, const void *data) {
    assert(!variable->is_borrowed);
    if (variable->joined) return joined_write(variable, data);
    variable->device->stats.bytes_to_device += (int64_t)type_bytes(variable_whole_type(variable));
    return variable->device->backend->write(variable, data);
}

// Other hosts' parts can only be reached through the chips.
static bool read_sharded(Variable *variable, void *data) {
    Graph *graph = graph_new("gather");
    graph_fetch(op_all_gather(graph_read(graph, variable), variable->device->replicas));
    Program *program = program_compile(variable->device, graph);
    bool ok = program && program_run(program, NULL, FETCHES(data));
    program_free(program);
    return ok;
}

bool variable_read(Variable *variable, void *data) {
    assert(!variable->joined);
    if (!variable->storage) {
        memset(data, 0, type_bytes(variable_whole_type(variable)));
        return true;
    }
    if (variable->is_sharded) return read_sharded(variable, data);
    variable->device->stats.bytes_to_host += (int64_t)type_bytes(variable->type);
    return variable->device->backend->read(variable, data);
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

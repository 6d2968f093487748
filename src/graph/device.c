#include "graph/device.h"

void device_close(Device *device) {
    if (device) device->backend->close(device);
}

Variable *variable_new(Device *device, Type type) {
    Variable *variable = NEW(Variable, 1);
    *variable = (Variable){.device = device, .type = type};
    return variable;
}

void variable_free(Variable *variable) {
    if (variable && variable->storage) variable->device->backend->release(variable);
    free(variable);
}

bool variable_write(Variable *variable, const void *data) {
    variable->device->stats.bytes_to_device += (int64_t)type_bytes(variable->type);
    return variable->device->backend->write(variable, data);
}

bool variable_read(Variable *variable, void *data) {
    if (!variable->storage) {
        memset(data, 0, type_bytes(variable->type));
        return true;
    }
    variable->device->stats.bytes_to_host += (int64_t)type_bytes(variable->type);
    return variable->device->backend->read(variable, data);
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
    free(program);
}

static int64_t total_bytes(const Values *values) {
    int64_t bytes = 0;
    for (size_t i = 0; i < values->count; i++) bytes += (int64_t)type_bytes(values->items[i]->type);
    return bytes;
}

bool program_run(Program *program, const void *const *feeds, void *const *fetches) {
    const Graph *graph = program->graph;
    Device *device = program->device;
    for (size_t i = 0; i < graph->bindings.count; i++) {
        Variable *variable = graph->bindings.items[i].before->attributes.variable;
        if (!variable->storage && !device->backend->write(variable, NULL)) return false;
    }
    device->stats.bytes_to_device += total_bytes(&graph->feeds);
    device->stats.bytes_to_host += total_bytes(&graph->fetches);
    return device->backend->run(program, feeds, fetches);
}

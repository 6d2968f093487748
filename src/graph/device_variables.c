// Makes, writes, reads and frees the variables of a device.
#include <assert.h>

#include "graph/device.h"
#include "graph/ops.h"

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

void variables_join(Variable *const *parts, int count) {
    Device *device = parts[0]->device;
    Joined *joined = NEW(Joined, 1);
    int64_t rows = 0;
    for (int i = 0; i < count; i++) {
        assert(!parts[i]->storage && same_type(with_dim(parts[i]->type, 0, 1), with_dim(parts[0]->type, 0, 1)));
        parts[i]->joined = joined;
        parts[i]->first_row = rows;
        rows += parts[i]->type.dims[0];
        device->variable_bytes -= (int64_t)type_bytes(parts[i]->type); // the whole counts them
    }
    joined->whole = variable_new(device, with_dim(parts[0]->type, 0, rows));
    joined->part_count = count;
}

static bool joined_write(const Variable *part, const void *data) {
    Joined *joined = part->joined;
    size_t whole_bytes = type_bytes(joined->whole->type), row_bytes = type_bytes(with_dim(part->type, 0, 1));
    assert(joined->written_count < joined->part_count);
    if (!joined->staged) joined->staged = pages_new(whole_bytes);
    if (!joined->staged) return false;
    memcpy(joined->staged + part->first_row * row_bytes, data, type_bytes(part->type));
    joined->written_count++;
    if (joined->written_count < joined->part_count) return true;
    bool ok = variable_write(joined->whole, joined->staged);
    pages_free(joined->staged, whole_bytes);
    joined->staged = NULL;
    return ok;
}

static void joined_leave(const Variable *part) {
    Joined *joined = part->joined;
    joined->part_count--;
    if (joined->part_count > 0) return;
    pages_free(joined->staged, type_bytes(joined->whole->type));
    variable_free(joined->whole);
    free(joined);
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

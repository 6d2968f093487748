// The cpu device is one device, and computes in f32.
#include "cpu/supported.h"

#include "graph/op_table.h"

static bool runs_on_one_device(Op op) { return op < OP_REPLICA || op > OP_CUSTOM; }

// bf16 may be kept, moved by whole rows, cast to and from f32, and attended to.
static bool takes_bf16(Value node) {
    static const bool ops[OP_COUNT] = {
        [OP_FEED] = true,    [OP_VARIABLE] = true, [OP_CARRIED] = true, [OP_RESULT] = true,      [OP_BARRIER] = true,
        [OP_RESHAPE] = true, [OP_IF] = true,       [OP_WHILE] = true,   [OP_GATHER_ROWS] = true, [OP_SET_ROWS] = true};
    Type type = node->type;
    if (type.dtype == BF16 && (type.rank < 2 || type.dims[type.rank - 1] % 2)) return false;
    if (node->op == OP_MAP)
        return node->attributes.map == MAP_CAST && is_float(type.dtype) && is_float(node->inputs[0]->type.dtype);
    return ops[node->op] || (node->op == OP_PAGED_ATTENTION && type.dtype == F32);
}

static bool touches_bf16(Value node) {
    bool touches = node->type.dtype == BF16;
    for (int i = 0; i < node->input_count; i++) touches |= node->inputs[i]->type.dtype == BF16;
    return touches;
}

bool cpu_supports(const Graph *graph) {
    for (size_t r = 0; r < graph->regions.count; r++) {
        const Values *nodes = &graph->regions.items[r]->nodes;
        for (size_t at = 0; at < nodes->count; at++) {
            Value node = nodes->items[at];
            if (touches_bf16(node) && !takes_bf16(node)) return fail("the cpu device computes in f32, not bf16");
            if (node->type.dtype == I8) return fail("the cpu device takes 8-bit weights only packed");
            if (!runs_on_one_device(node->op)) return fail("the cpu device cannot run %s", op_info(node)->name);
        }
    }
    return true;
}

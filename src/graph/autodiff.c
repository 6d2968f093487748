#include "graph/autodiff.h"

#include "graph/ops.h"

// Both arrays are indexed by the ids of the nodes that existed before the backward pass.
struct Backward {
    bool *depends; // on any source
    Value *sums;
};

void backward_add(Backward *backward, Value value, Value gradient) {
    if (!backward->depends[value->id]) return;
    Value *sum = &backward->sums[value->id];
    // Sums of leaves keep the precision they come with; anything else must match the value it flows back through.
    if (*sum)
        *sum = op_add(*sum, op_cast(gradient, (*sum)->type.dtype));
    else
        *sum = value->input_count ? op_cast(gradient, value->type.dtype) : gradient;
}

Value backward_take(Backward *backward, Value value) {
    Value sum = backward->sums[value->id];
    backward->sums[value->id] = NULL;
    return sum ? sum : op_constant(value->graph, value->type, 0);
}

static void mark_dependents(Backward *backward, const Region *region) {
    for (size_t at = 0; at < region->nodes.count; at++) {
        Value node = region->nodes.items[at];
        bool *depends = &backward->depends[node->id];
        if (node->op == OP_IF || node->op == OP_WHILE) { // so that reaching one is an error, not a silent zero
            const Region *body = node->attributes.body;
            mark_dependents(backward, body);
            for (size_t i = 0; i < body->yielded.count; i++) *depends |= backward->depends[body->yielded.items[i]->id];
        }
        for (int i = 0; i < node->input_count && is_float(node->type.dtype); i++)
            *depends |= backward->depends[node->inputs[i]->id];
    }
}

static void propagate(Backward *backward, Value node) {
    Value gradient = backward->sums[node->id];
    if (!gradient || !node->input_count) return;
    if (node->op == OP_RESULT) {
        Value producer = node->inputs[0];
        if (node->attributes.index == 0)
            backward->sums[producer->id] = gradient;
        else
            graph_fail(node->graph, "result %d of %s has no gradient", node->attributes.index,
                       op_table[producer->op].name);
    } else if (op_table[node->op].differentiate) {
        op_table[node->op].differentiate(backward, node, gradient);
    } else {
        graph_fail(node->graph, "%s has no gradient", op_table[node->op].name);
    }
}

void graph_gradients(Value loss, const Value *sources, Value *sums, int count) {
    Graph *graph = loss->graph;
    if (!same_type(loss->type, SCALAR(F32))) graph_fail(graph, "a loss must be a scalar f32");
    Backward backward = {NEW(bool, graph->node_count), NEW(Value, graph->node_count)};
    for (int i = 0; i < count; i++) {
        backward.depends[sources[i]->id] = true;
        backward.sums[sources[i]->id] = sums[i];
    }
    Region *region = graph->current;
    mark_dependents(&backward, region);
    size_t forward_count = region->nodes.count;
    backward_add(&backward, loss, op_scalar_like(loss, 1));
    for (size_t at = forward_count; at-- && !graph->error;) propagate(&backward, region->nodes.items[at]);
    for (int i = 0; i < count; i++) sums[i] = backward_take(&backward, sources[i]);
    free(backward.depends);
    free(backward.sums);
}

#include "graph/autodiff.h"

#include "graph/ops.h"

void graph_cut(Graph *graph) { PUSH(&graph->cuts, (int32_t)graph->root->nodes.count); }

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
    Value gradient = backward->sums[original_of(node)->id];
    if (!gradient || !node->input_count || node->graph->error) return;
    if (node->op == OP_RESULT) {
        Value producer = node->inputs[0];
        if (node->attributes.index == 0)
            backward->sums[original_of(producer)->id] = gradient;
        else
            graph_fail(node->graph, "result %d of %s has no gradient", node->attributes.index, op_info(producer)->name);
    } else if (op_info(node)->differentiate) {
        op_info(node)->differentiate(backward, node, gradient);
    } else {
        graph_fail(node->graph, "%s has no gradient", op_info(node)->name);
    }
}

// The nodes' inputs pass through a barrier with the gradients that arrive from later on. Otherwise XLA would see that
// the copies equal the originals, and keep those after all.
static void hide_inputs(Backward *backward, const Value *nodes, size_t count, Value *copies) {
    Values hidden = {0}, owners = {0};
    for (size_t at = 0; at < count; at++) {
        for (int i = 0; i < nodes[at]->input_count; i++) {
            Value input = nodes[at]->inputs[i];
            if (input->id >= nodes[0]->id || !input->input_count || copies[input->id]) continue;
            PUSH(&hidden, copies[input->id] = input);
            PUSH(&owners, input);
        }
    }
    size_t input_count = hidden.count;
    for (size_t at = 0; at < count; at++) {
        if (!backward->sums[nodes[at]->id] || !nodes[at]->input_count) continue;
        PUSH(&hidden, backward->sums[nodes[at]->id]);
        PUSH(&owners, nodes[at]);
    }
    if (hidden.count) op_barrier(hidden.items, (int)hidden.count);
    for (size_t i = 0; i < hidden.count; i++) {
        (i < input_count ? copies : backward->sums)[owners.items[i]->id] = hidden.items[i];
        if (i < input_count) hidden.items[i]->original = owners.items[i];
    }
    free(hidden.items);
    free(owners.items);
}

static void copy_node(Value node, Value *copies) {
    if (!node->input_count || node->op == OP_RESULT) return;
    AUTO_FREE Value *inputs = NEW(Value, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = copies[node->inputs[i]->id] ? copies[node->inputs[i]->id] : node->inputs[i];
    Value copy = copies[node->id] =
        graph_add(node->graph, node->op, node->type, inputs, node->input_count, node->attributes);
    copy->original = node;
    if (!node->result_count) return;
    Type types[MAX_COARSE_RESULTS];
    Value results[MAX_COARSE_RESULTS];
    for (int i = 0; i < node->result_count; i++) types[i] = node->results[i]->type;
    graph_add_results(copy, types, results, node->result_count);
    for (int i = 0; i < node->result_count; i++)
        (copies[node->results[i]->id] = results[i])->original = node->results[i];
}

static void propagate_by_recomputing(Backward *backward, Graph *graph, size_t begin, size_t end) {
    AUTO_FREE Value *nodes = duplicate(graph->root->nodes.items + begin, (end - begin) * sizeof(Value));
    AUTO_FREE Value *copies = NEW(Value, graph->node_count); // by id
    hide_inputs(backward, nodes, end - begin, copies);
    for (size_t at = 0; at < end - begin; at++) copy_node(nodes[at], copies);
    for (size_t at = end - begin; at--;)
        if (copies[nodes[at]->id]) propagate(backward, copies[nodes[at]->id]);
}

static bool is_constant(Value x) {
    return x->op == OP_CONSTANT || (x->op == OP_BROADCAST && is_constant(x->inputs[0]));
}

// What norms, SiLU and GELU are made of. A sum of two tensors is not among them: it would keep both, in place of one.
static bool is_cheap(Value node) {
    if (node->op != OP_MAP) return node->op == OP_RMS_NORM;
    Map map = node->attributes.map;
    return map == MAP_MUL || map == MAP_SIGMOID || (map == MAP_ADD && is_constant(node->inputs[1]));
}

// A copy of the node, on copies of its cheap inputs. Those that no gradient reads are pruned later.
static Value with_cheap_inputs_copied(Value node, Value *copies) {
    if (copies[node->id]) return copies[node->id];
    for (int i = 0; i < node->input_count; i++)
        if (is_cheap(node->inputs[i])) with_cheap_inputs_copied(node->inputs[i], copies);
    copy_node(node, copies);
    return copies[node->id];
}

// `copies` is by id, or NULL to keep every value that a gradient reads.
static void propagate_leanly(Backward *backward, Value node, Value *copies) {
    bool reads_cheap_values = is_cheap(node) || node->op == OP_MATMUL;
    if (copies && reads_cheap_values && backward->sums[node->id]) node = with_cheap_inputs_copied(node, copies);
    propagate(backward, node);
}

static void add_gradients(Value loss, const Value *sources, Value *sums, int count, Value *copies) {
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
    const int32_t *cuts = graph->cuts.items;
    for (size_t at = forward_count, cut = graph->cuts.count; at && !graph->error;) {
        if (cut > 1 && at == (size_t)cuts[cut - 1]) {
            propagate_by_recomputing(&backward, graph, cuts[cut - 2], at);
            at = cuts[--cut - 1];
        } else {
            propagate_leanly(&backward, region->nodes.items[--at], copies);
        }
    }
    for (int i = 0; i < count; i++) sums[i] = backward_take(&backward, sources[i]);
    free(backward.depends);
    free(backward.sums);
}

void graph_gradients(Value loss, const Value *sources, Value *sums, int count) {
    add_gradients(loss, sources, sums, count, NULL);
}

void graph_gradients_lean(Value loss, const Value *sources, Value *sums, int count) {
    AUTO_FREE Value *copies = NEW(Value, loss->graph->node_count);
    add_gradients(loss, sources, sums, count, copies);
}

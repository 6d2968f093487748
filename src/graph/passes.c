// Rewrites of a whole graph, which back ends apply before compiling.
#include "graph/graph.h"
#include "graph/op_table.h"

static bool has_body(Value node) { return node->op == OP_IF || node->op == OP_WHILE; }

static void keep(Region *region, Value value) {
    value->live = true;
    if (value->region == region) return;
    for (size_t i = 0; i < region->captured.count; i++)
        if (region->captured.items[i] == value) return;
    PUSH(&region->captured, value);
}

static void prune_region(Region *region) {
    region->captured.count = 0;
    for (size_t i = 0; i < region->yielded.count; i++) {
        keep(region, region->yielded.items[i]);
        keep(region, region->carried.items[i]);
    }
    for (size_t at = region->nodes.count; at--;) {
        Value node = region->nodes.items[at];
        if (!node->live) continue;
        for (int i = 0; i < node->input_count; i++) keep(region, node->inputs[i]);
        if (!has_body(node)) continue;
        Region *body = node->attributes.body;
        prune_region(body);
        for (size_t i = 0; i < body->captured.count; i++) keep(region, body->captured.items[i]);
    }
    size_t kept = 0;
    for (size_t at = 0; at < region->nodes.count; at++)
        if (region->nodes.items[at]->live) region->nodes.items[kept++] = region->nodes.items[at];
    region->nodes.count = kept;
}

void graph_prune(Graph *graph) {
    for (size_t r = 0; r < graph->regions.count; r++) {
        const Values *nodes = &graph->regions.items[r]->nodes;
        for (size_t at = 0; at < nodes->count; at++) nodes->items[at]->live = false;
    }
    for (size_t i = 0; i < graph->feeds.count; i++) graph->feeds.items[i]->live = true;
    for (size_t i = 0; i < graph->fetches.count; i++) graph->fetches.items[i]->live = true;
    for (size_t i = 0; i < graph->bindings.count; i++) {
        Binding binding = graph->bindings.items[i];
        if (binding.after) binding.before->live = binding.after->live = true;
    }
    prune_region(graph->root);
    size_t kept = 0;
    for (size_t i = 0; i < graph->bindings.count; i++)
        if (graph->bindings.items[i].before->live) graph->bindings.items[kept++] = graph->bindings.items[i];
    graph->bindings.count = kept;
}

bool graph_has_op(const Graph *graph, Op op) {
    for (size_t r = 0; r < graph->regions.count; r++) {
        const Values *nodes = &graph->regions.items[r]->nodes;
        for (size_t at = 0; at < nodes->count; at++)
            if (nodes->items[at]->op == op) return true;
    }
    return false;
}

static void follow_replacements(Value *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && values[i]->replacement) values[i] = values[i]->replacement;
}

static void replace_by_definition(Value node) {
    Value results[MAX_COARSE_RESULTS] = {0};
    op_info(node)->define(node, results);
    if (!node->result_count) node->replacement = results[0];
    for (int i = 0; i < node->result_count; i++) node->results[i]->replacement = results[i];
}

static void expand_region(Graph *graph, Region *region) {
    Values old = region->nodes;
    region->nodes = (Values){0};
    for (size_t at = 0; at < old.count; at++) {
        Value node = old.items[at];
        if (node->op == OP_RESULT && op_info(node->inputs[0])->define) continue;
        follow_replacements(node->inputs, node->input_count);
        if (has_body(node)) expand_region(graph, node->attributes.body);
        graph->current = region;
        if (op_info(node)->define)
            replace_by_definition(node);
        else
            PUSH(&region->nodes, node);
    }
    follow_replacements(region->yielded.items, region->yielded.count);
    free(old.items);
}

void graph_expand(Graph *graph) {
    expand_region(graph, graph->root);
    graph->current = graph->root;
    follow_replacements(graph->fetches.items, graph->fetches.count);
    for (size_t i = 0; i < graph->bindings.count; i++) follow_replacements(&graph->bindings.items[i].after, 1);
}

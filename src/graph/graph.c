#include "graph/graph.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

static Region *region_open(Graph *graph) {
    Region *region = ARENA_NEW(&graph->arena, Region, 1);
    *region = (Region){.graph = graph, .parent = graph->current};
    PUSH(&graph->regions, region);
    return graph->current = region;
}

Graph *graph_new(const char *name) {
    Graph *graph = NEW(Graph, 1);
    graph->name = arena_duplicate(&graph->arena, name, strlen(name));
    graph->root = region_open(graph);
    graph->placeholder = graph_add(graph, OP_CONSTANT, SCALAR(F32), NULL, 0, NO_ATTRIBUTES);
    return graph;
}

void graph_free(Graph *graph) {
    if (!graph) return;
    for (size_t i = 0; i < graph->regions.count; i++) {
        Region *region = graph->regions.items[i];
        Values *lists[] = {&region->nodes, &region->initial, &region->carried, &region->yielded, &region->captured};
        for (int list = 0; list < COUNT_OF(lists); list++) free(lists[list]->items);
    }
    free(graph->regions.items);
    free(graph->feeds.items);
    free(graph->fetches.items);
    free(graph->bindings.items);
    ints_free(&graph->cuts);
    free(graph->error);
    arena_free(&graph->arena);
    free(graph);
}

bool graph_check(const Graph *graph) { return !graph->error || fail("program %s: %s", graph->name, graph->error); }

Value graph_fail(Graph *graph, const char *format, ...) {
    if (!graph->error) {
        char message[512];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);
        graph->error = format_string("%s", message);
    }
    return graph->placeholder;
}

static bool is_visible(const Graph *graph, Value value) {
    for (const Region *region = graph->current; region; region = region->parent)
        if (value->region == region) return true;
    return false;
}

Value graph_add(Graph *graph, Op op, Type type, const Value *inputs, int input_count, Attributes attributes) {
    for (int i = 0; i < input_count; i++)
        if (!is_visible(graph, inputs[i])) graph_fail(graph, "a value is used outside the region that made it");
    for (int axis = 0; axis < type.rank; axis++)
        if (type.dims[axis] <= 0) graph_fail(graph, "the shape %s is empty", shape_name(type).text);
    if (graph->error) return graph->placeholder;
    Value node = ARENA_NEW(&graph->arena, struct Node, 1);
    *node = (struct Node){
        .op = op,
        .id = graph->node_count++,
        .type = type,
        .attributes = attributes,
        .graph = graph,
        .region = op == OP_FEED || op == OP_VARIABLE ? graph->root : graph->current,
        .inputs = arena_duplicate(&graph->arena, inputs, input_count * sizeof(Value)),
        .input_count = input_count,
    };
    PUSH(&node->region->nodes, node);
    return node;
}

void graph_add_results(Value node, const Type *types, Value *results, int count) {
    Graph *graph = node->graph;
    for (int i = 0; i < count; i++)
        results[i] = graph_add(graph, OP_RESULT, types[i], &node, 1, (Attributes){.index = i});
    node->results = arena_duplicate(&graph->arena, results, count * sizeof(Value));
    node->result_count = count;
}

static Value add_feed(Graph *graph, Type type, bool is_sharded) {
    if (type.dtype == BOOL) return graph_fail(graph, "a feed cannot be bool");
    Value feed = graph_add(graph, OP_FEED, type, NULL, 0, (Attributes){.is_sharded = is_sharded});
    PUSH(&graph->feeds, feed);
    return feed;
}

Value graph_feed(Graph *graph, Type type) { return add_feed(graph, type, false); }

Value graph_feed_split(Graph *graph, Type type) { return add_feed(graph, type, true); }

void graph_fetch(Value value) {
    Graph *graph = value->graph;
    if (value->type.dtype == BOOL) graph_fail(graph, "a fetch cannot be bool");
    if (value->region != graph->root) graph_fail(graph, "a fetch cannot come from inside a region");
    PUSH(&graph->fetches, value);
}

static Binding *bind(Graph *graph, Variable *variable) {
    if (variable->joined) graph_fail(graph, "a part of a joined variable is used by itself");
    for (size_t i = 0; i < graph->bindings.count; i++)
        if (graph->bindings.items[i].before->attributes.variable == variable) return &graph->bindings.items[i];
    Value before = graph_add(graph, OP_VARIABLE, variable->type, NULL, 0, (Attributes){.variable = variable});
    PUSH(&graph->bindings, (Binding){before, NULL});
    return &graph->bindings.items[graph->bindings.count - 1];
}

Value graph_read(Graph *graph, Variable *variable) { return bind(graph, variable)->before; }

void graph_assign(Variable *variable, Value value) {
    Graph *graph = value->graph;
    Binding *binding = bind(graph, variable);
    if (binding->after) graph_fail(graph, "a variable is assigned twice");
    if (value->region != graph->root) graph_fail(graph, "a variable cannot be assigned from inside a region");
    if (!same_type(value->type, variable->type))
        graph_fail(graph, "a variable of %s %s is assigned %s %s", dtype_name(variable->type.dtype),
                   shape_name(variable->type).text, dtype_name(value->type.dtype), shape_name(value->type).text);
    binding->after = value;
}

static Region *body_begin(Value condition, Value *values, int count) {
    Graph *graph = values[0]->graph;
    if (!same_type((condition ? condition : values[0])->type, SCALAR(BOOL)))
        graph_fail(graph, "a condition must be a scalar bool");
    Region *body = region_open(graph);
    body->condition = condition;
    for (int i = 0; i < count; i++) {
        PUSH(&body->initial, values[i]);
        values[i] = graph_add(graph, OP_CARRIED, values[i]->type, NULL, 0, (Attributes){.index = i});
        PUSH(&body->carried, values[i]);
    }
    return body;
}

Region *if_begin(Value condition, Value *values, int count) { return body_begin(condition, values, count); }

Region *while_begin(Value *values, int count) { return body_begin(NULL, values, count); }

// The node's inputs are the initial values, then an `if`'s condition.
void region_end(Region *body, Value *values) {
    Graph *graph = body->graph;
    assert(graph->current == body);
    int count = (int)body->carried.count;
    AUTO_FREE Type *types = NEW(Type, count);
    for (int i = 0; i < count; i++) {
        types[i] = body->carried.items[i]->type;
        if (!same_type(values[i]->type, types[i])) graph_fail(graph, "a region changes the type of value %d", i);
        if (!is_visible(graph, values[i])) graph_fail(graph, "a value is used outside the region that made it");
        PUSH(&body->yielded, values[i]);
    }
    graph->current = body->parent;
    if (body->condition) PUSH(&body->initial, body->condition);
    body->owner = graph_add(graph, body->condition ? OP_IF : OP_WHILE, SCALAR(F32), body->initial.items,
                            (int)body->initial.count, (Attributes){.body = body});
    graph_add_results(body->owner, types, values, count);
}

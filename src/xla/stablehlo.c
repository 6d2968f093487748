// Only bytecode has a compatibility promise, so this keeps to long-standing ops, in generic form where they have
// regions.
#include "xla/stablehlo.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

#include "graph/op_table.h"
#include "xla/mlir.h"

static void print_return(Text *out, const char *op, const Value *values, size_t count) {
    text_printf(out, "%s ", op);
    print_list(out, NAMES, values, count);
    if (count) text_add(out, " : ");
    print_list(out, TYPES, values, count);
    text_add(out, "\n");
}

// "%v7 = <op> <inputs>", to be followed by attributes and print_signature.
static void print_head(Text *out, Value node, const char *op) {
    text_printf(out, "%s = %s", NAME(node), op);
    print_list(out, NAMES, node->inputs, node->input_count);
}

static void print_signature(Text *out, Value node) {
    text_add(out, " : (");
    print_list(out, TYPES, node->inputs, node->input_count);
    text_printf(out, ") -> %s\n", TYPE_OF(node));
}

static void print_constant(Text *out, const char *name, Type type, double value) {
    Word literal = literal_word(type.dtype, value);
    text_printf(out, "%s = stablehlo.constant dense<%s> : %s\n", name, literal.text, TENSOR(type));
}

// With no op, the second operand replaces the first.
static void print_combiner(Text *out, Value node, const char *op) {
    Word scalar = tensor_word(SCALAR(node->type.dtype));
    int id = node->id;
    text_printf(out, "({\n^bb0(%%a%d: %s, %%b%d: %s):\n", id, scalar.text, id, scalar.text);
    if (op) text_printf(out, "%%c%d = stablehlo.%s %%a%d, %%b%d : %s\n", id, op, id, id, scalar.text);
    text_printf(out, "stablehlo.return %%%c%d : %s\n})", op ? 'c' : 'b', id, scalar.text);
}

static void print_map(Text *out, Value node) {
    static const char *const ops[] = {
        [MAP_NEGATE] = "negate",
        [MAP_EXP] = "exponential",
        [MAP_LOG] = "log",
        [MAP_TANH] = "tanh",
        [MAP_SIGMOID] = "logistic",
        [MAP_SQRT] = "sqrt",
        [MAP_RSQRT] = "rsqrt",
        [MAP_CAST] = "convert",
        [MAP_BITCAST] = "bitcast_convert",
        [MAP_ADD] = "add",
        [MAP_SUB] = "subtract",
        [MAP_MUL] = "multiply",
        [MAP_DIV] = "divide",
        [MAP_MAX] = "maximum",
        [MAP_MIN] = "minimum",
        [MAP_LESS] = "compare LT,",
        [MAP_LESS_EQUAL] = "compare LE,",
        [MAP_EQUAL] = "compare EQ,",
        [MAP_AND] = "and",
        [MAP_XOR] = "xor",
        [MAP_SHIFT_RIGHT] = "shift_right_logical",
        [MAP_SELECT] = "select",
    };
    if (node->attributes.map == MAP_RELU_SQUARED) {
        int id = node->id;
        print_constant(out, word("%%z%d", id).text, node->type, 0);
        text_printf(out, "%%r%d = stablehlo.maximum %s, %%z%d : %s\n", id, NAME(node->inputs[0]), id, TYPE_OF(node));
        text_printf(out, "%s = stablehlo.multiply %%r%d, %%r%d : %s\n", NAME(node), id, id, TYPE_OF(node));
        return;
    }
    print_head(out, node, word("stablehlo.%s ", ops[node->attributes.map]).text);
    print_signature(out, node);
}

static void print_reduce(Text *out, Value node) {
    int first = node->attributes.reduce.first_axis, end = node->attributes.reduce.end_axis, id = node->id;
    bool sum = node->attributes.reduce.kind == REDUCE_SUM;
    Type reduced = SCALAR(node->type.dtype), scalar = reduced;
    for (int axis = 0; axis < node->type.rank; axis++)
        if (axis < first || axis >= end) reduced.dims[reduced.rank++] = node->type.dims[axis];
    print_constant(out, word("%%z%d", id).text, scalar, sum ? 0 : -INFINITY);
    text_printf(out, "%%r%d = \"stablehlo.reduce\"(%s, %%z%d) ", id, NAME(node->inputs[0]), id);
    print_combiner(out, node, sum ? "add" : "maximum");
    text_printf(out, " {dimensions = array<i64: %s>} : (%s, %s) -> %s\n", axes_word(first, end).text,
                TYPE_OF(node->inputs[0]), TENSOR(scalar), TENSOR(reduced));
    text_printf(out, "%s = stablehlo.reshape %%r%d : (%s) -> %s\n", NAME(node), id, TENSOR(reduced), TYPE_OF(node));
}

static void print_matmul(Text *out, Value node) {
    int batch_rank = node->type.rank - 2;
    print_head(out, node, "stablehlo.dot_general ");
    Word batch = axes_word(0, batch_rank);
    if (batch_rank) text_printf(out, ", batching_dims = [%s] x [%s]", batch.text, batch.text);
    text_printf(out, ", contracting_dims = [%d] x [%d]", batch_rank + !node->attributes.matmul.transpose_a,
                batch_rank + node->attributes.matmul.transpose_b);
    // Without this an accelerator rounds f32 operands to fewer bits.
    if (node->inputs[0]->type.dtype == F32) text_add(out, ", precision = [HIGHEST, HIGHEST]");
    print_signature(out, node);
}

static void print_slice(Text *out, Value node) {
    print_head(out, node, "stablehlo.slice ");
    for (int axis = 0; axis < node->type.rank; axis++) {
        int64_t begin = axis == node->attributes.slice.axis ? node->attributes.slice.begin : 0;
        text_printf(out, "%s%" PRId64 ":%" PRId64, axis ? ", " : " [", begin, begin + node->type.dims[axis]);
    }
    text_add(out, "]");
    print_signature(out, node);
}

static void print_dynamic_slice(Text *out, Value node) {
    Value operands[] = {node->inputs[0], node->op == OP_UPDATE_SLICE ? node->inputs[2] : NULL};
    size_t count = operands[1] ? 2 : 1;
    Word zero = word("%%z%d", node->id);
    print_constant(out, zero.text, SCALAR(I32), 0);
    text_printf(out, "%s = stablehlo.dynamic_%s ", NAME(node), operands[1] ? "update_slice" : "slice");
    print_list(out, NAMES, operands, count);
    for (int axis = 0; axis < node->type.rank; axis++)
        text_printf(out, ", %s", axis == node->attributes.slice.axis ? NAME(node->inputs[1]) : zero.text);
    if (!operands[1]) text_printf(out, ", sizes = [%s]", numbers_word(node->type.dims, node->type.rank).text);
    text_add(out, " : (");
    print_list(out, TYPES, operands, count);
    for (int axis = 0; axis < node->type.rank; axis++) text_add(out, ", tensor<i32>");
    text_printf(out, ") -> %s\n", TYPE_OF(node));
}

static void print_set_slot(Text *out, Value node) {
    Value x = node->inputs[0], i = node->inputs[1], j = node->inputs[2], row = node->inputs[3];
    print_constant(out, word("%%z%d", node->id).text, SCALAR(I32), 0);
    text_printf(out, "%s = stablehlo.dynamic_update_slice %s, %s, %s, %s, %%z%d", NAME(node), NAME(x), NAME(row),
                NAME(i), NAME(j), node->id);
    text_printf(out, " : (%s, %s, tensor<i32>, tensor<i32>, tensor<i32>) -> %s\n", TYPE_OF(x), TYPE_OF(row),
                TYPE_OF(node));
}

static void print_region(Text *out, const Region *region);

// XLA can miscount a loop whose counter takes longer steps: one from 0 to below 1, by 8, never ran.
static bool adds_one(Value next, Value counter) {
    return next->op == OP_MAP && next->attributes.map == MAP_ADD && next->inputs[0] == counter &&
           next->inputs[1]->op == OP_CONSTANT && next->inputs[1]->attributes.constant == 1;
}

// If the loop goes on while a counter is below a constant, and starts so, the index of that counter; otherwise 0.
static size_t find_counter(const Region *body) {
    Value test = body->yielded.items[0], starts = body->initial.items[0];
    if (test->op != OP_MAP || test->attributes.map != MAP_LESS || test->inputs[1]->op != OP_CONSTANT) return 0;
    if (starts->op != OP_CONSTANT || starts->attributes.constant == 0) return 0;
    for (size_t i = 1; i < body->yielded.count; i++) {
        Value first = body->initial.items[i];
        bool starts_below =
            first->op == OP_CONSTANT && first->attributes.constant < test->inputs[1]->attributes.constant;
        Value next = body->yielded.items[i];
        if (next == test->inputs[0] && adds_one(next, body->carried.items[i]) && starts_below) return i;
    }
    return 0;
}

bool has_uncounted_loop(const Graph *graph) {
    for (size_t i = 0; i < graph->regions.count; i++) {
        const Region *body = graph->regions.items[i];
        if (body->owner && body->owner->live && body->owner->op == OP_WHILE && !find_counter(body)) return true;
    }
    return false;
}

// XLA knows how often a loop runs only if its condition compares the counter itself. A GPU's host then need not wait
// for the card at every round.
static void print_condition(Text *out, const Region *body) {
    size_t index = find_counter(body);
    if (!index) {
        print_return(out, "stablehlo.return", body->carried.items, 1);
        return;
    }
    Value counter = body->carried.items[index], limit = body->yielded.items[0]->inputs[1];
    int id = body->owner->id;
    print_constant(out, word("%%limit%d", id).text, limit->type, limit->attributes.constant);
    text_printf(out, "%%more%d = stablehlo.compare LT, %s, %%limit%d : (%s, %s) -> tensor<i1>\n", id, NAME(counter), id,
                TYPE_OF(counter), TYPE_OF(limit));
    text_printf(out, "stablehlo.return %%more%d : tensor<i1>\n", id);
}

static void print_control(Text *out, Value node) {
    const Region *body = node->attributes.body;
    size_t count = body->carried.count;
    text_printf(out, "%%v%d:%zu = ", node->id, count);
    if (node->op == OP_IF) {
        text_printf(out, "\"stablehlo.if\"(%s) ({\n", NAME(node->inputs[count]));
        print_region(out, body);
        print_return(out, "stablehlo.return", body->yielded.items, count);
        text_add(out, "}, {\n");
        print_return(out, "stablehlo.return", node->inputs, count);
        text_add(out, "}) : (tensor<i1>");
    } else {
        text_add(out, "\"stablehlo.while\"(");
        print_list(out, NAMES, node->inputs, count);
        text_add(out, ") ({\n^bb0(");
        print_list(out, NAMES_WITH_TYPES, body->carried.items, count);
        text_add(out, "):\n");
        print_condition(out, body);
        text_add(out, "}, {\n^bb0(");
        print_list(out, NAMES_WITH_TYPES, body->carried.items, count);
        text_add(out, "):\n");
        print_region(out, body);
        print_return(out, "stablehlo.return", body->yielded.items, count);
        text_printf(out, "}) {mhlo.frontend_attributes = {rounds = \"%d\"}} : (", MAX(1, body->rounds));
        print_list(out, TYPES, node->inputs, count);
    }
    text_add(out, ") -> (");
    print_list(out, TYPES, node->inputs, count);
    text_add(out, ")\n");
}

static void print_collective(Text *out, Value node) {
    print_head(out, node, word("\"stablehlo.%s\"(", op_info(node)->name).text);
    text_add(out, ") ");
    if (node->op != OP_ALL_GATHER) print_combiner(out, node, "add");
    text_printf(out, " {%sreplica_groups = dense<[[",
                node->op == OP_ALL_GATHER       ? "all_gather_dim = 0 : i64, "
                : node->op == OP_REDUCE_SCATTER ? "scatter_dimension = 0 : i64, "
                                                : "");
    for (int i = 0; i < node->attributes.replicas; i++) text_printf(out, "%s%d", i ? ", " : "", i);
    text_printf(out, "]]> : tensor<1x%dxi64>}", node->attributes.replicas);
}

static void print_replica(Text *out, Value node) {
    text_printf(out, "%%r%d = stablehlo.replica_id : tensor<ui32>\n", node->id);
    text_printf(out, "%s = stablehlo.convert %%r%d : (tensor<ui32>) -> tensor<i32>\n", NAME(node), node->id);
}

static void print_barrier(Text *out, Value node) {
    text_printf(out, "%s:%d = ", NAME(node), node->result_count);
    print_return(out, "stablehlo.optimization_barrier", node->inputs, node->input_count);
}

static void print_scatter(Text *out, Value node) {
    print_head(out, node, "\"stablehlo.scatter\"(");
    text_add(out, ") ");
    print_combiner(out, node, node->op == OP_SET_ROWS ? NULL : "add");
    text_add(out, " {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], "
                  "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}");
    print_signature(out, node);
}

// The ops that are their inputs, a few attributes and a signature.
static void print_plain(Text *out, Value node) {
    int64_t order[MAX_RANK] = {0};
    switch (node->op) {
    case OP_RESHAPE: print_head(out, node, "stablehlo.reshape "); break;
    case OP_TRANSPOSE:
        for (int axis = 0; axis < node->type.rank; axis++) order[axis] = node->attributes.order[axis];
        print_head(out, node, "stablehlo.transpose ");
        text_printf(out, ", dims = [%s]", numbers_word(order, node->type.rank).text);
        break;
    case OP_BROADCAST:
        print_head(out, node, "stablehlo.broadcast_in_dim ");
        text_printf(out, ", dims = [%s]", axes_word(0, node->type.rank).text);
        break;
    case OP_CONCAT:
        print_head(out, node, "stablehlo.concatenate ");
        text_printf(out, ", dim = %d", node->attributes.slice.axis);
        break;
    case OP_GATHER_ROWS:
        print_head(out, node, "\"stablehlo.gather\"(");
        text_printf(out,
                    ") {dimension_numbers = #stablehlo.gather<offset_dims = [%s], collapsed_slice_dims = [0], "
                    "start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: %s>}",
                    axes_word(1, node->type.rank).text,
                    numbers_word(with_dim(node->type, 0, 1).dims, node->type.rank).text);
        break;
    case OP_ALL_REDUCE:
    case OP_REDUCE_SCATTER:
    case OP_ALL_GATHER: print_collective(out, node); break;
    default: assert(!"coarse ops are expanded before printing");
    }
    print_signature(out, node);
}

static void print_region(Text *out, const Region *region) {
    for (size_t at = 0; at < region->nodes.count; at++) {
        Value node = region->nodes.items[at];
        switch (node->op) {
        case OP_FEED:
        case OP_VARIABLE:
        case OP_CARRIED:
        case OP_RESULT: break; // named by whatever declares them
        case OP_CONSTANT: print_constant(out, NAME(node), node->type, node->attributes.constant); break;
        case OP_IOTA: text_printf(out, "%s = stablehlo.iota dim = 0 : %s\n", NAME(node), TYPE_OF(node)); break;
        case OP_SLICE: print_slice(out, node); break;
        case OP_SLICE_AT:
        case OP_UPDATE_SLICE: print_dynamic_slice(out, node); break;
        case OP_SET_SLOT: print_set_slot(out, node); break;
        case OP_SCATTER_ADD_ROWS:
        case OP_SET_ROWS: print_scatter(out, node); break;
        case OP_MAP: print_map(out, node); break;
        case OP_REDUCE: print_reduce(out, node); break;
        case OP_MATMUL: print_matmul(out, node); break;
        case OP_IF:
        case OP_WHILE: print_control(out, node); break;
        case OP_BARRIER: print_barrier(out, node); break;
        case OP_REPLICA: print_replica(out, node); break;
        case OP_CUSTOM: ((const CustomCall *)node->attributes.custom)->print(out, node); break;
        default: print_plain(out, node);
        }
    }
}

void print_stablehlo(const Graph *graph, int replicas, Text *out) {
    Values results = {0};
    for (size_t i = 0; i < graph->fetches.count; i++) PUSH(&results, graph->fetches.items[i]);
    Word name = word("%s", graph->name);
    for (char *dash; (dash = strchr(name.text, '-'));) *dash = '_'; // a symbol can't have one
    text_printf(out,
                "module @%s attributes {mhlo.num_replicas = %d : i32, mhlo.num_partitions = 1 : i32} {\n"
                "func.func public @main(",
                name.text, replicas);
    print_list(out, NAMES_WITH_TYPES, graph->feeds.items, graph->feeds.count);
    for (size_t i = 0; i < graph->bindings.count; i++) {
        Binding binding = graph->bindings.items[i];
        if (i || graph->feeds.count) text_add(out, ", ");
        print_list(out, NAMES_WITH_TYPES, &binding.before, 1);
        if (!binding.after) continue;
        text_printf(out, " {tf.aliasing_output = %zu : i32}", results.count);
        PUSH(&results, binding.after);
    }
    text_add(out, ") -> (");
    print_list(out, TYPES, results.items, results.count);
    text_add(out, ") {\n");
    print_region(out, graph->root);
    print_return(out, "return", results.items, results.count);
    text_add(out, "}\n}\n");
    free(results.items);
}

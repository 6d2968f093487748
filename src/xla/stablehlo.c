// The StableHLO printer: a function for each kind of op.
//
// Node 7 is named %v7. Where it takes several lines, the values between have other letters: %z7 is a zero or another
// initial value, and %r7 an intermediate result.
//
// StableHLO promises compatibility only for its bytecode, not its text. So this keeps to long-standing ops, and writes
// those that contain blocks of code in MLIR's generic form, "name"(operands), whose syntax is the same for every op.
#include "xla/stablehlo.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>

#include "graph/op_table.h"
#include "xla/mlir.h"

// "<op> %v1, %v2 : type, type"
static void print_op_on_list(Text *out, const char *op, const Value *values, size_t count) {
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

// " : (<the inputs' types>) -> <the result's type>"
static void print_signature(Text *out, Value node) {
    text_add(out, " : (");
    print_list(out, TYPES, node->inputs, node->input_count);
    text_printf(out, ") -> %s\n", TYPE_OF(node));
}

static void print_constant(Text *out, const char *name, Type type, double value) {
    Word literal = literal_word(type.dtype, value);
    text_printf(out, "%s = stablehlo.constant dense<%s> : %s\n", name, literal.text, TENSOR(type));
}

// The block of code with which a reduction, a scatter or a collective combines two scalars, a and b. If `op` is NULL,
// b replaces a.
static void print_combiner(Text *out, Value node, const char *op) {
    Word scalar = tensor_word(SCALAR(node->type.dtype));
    int id = node->id;
    text_printf(out, "({\n^bb0(%%a%d: %s, %%b%d: %s):\n", id, scalar.text, id, scalar.text);
    if (op) text_printf(out, "%%c%d = stablehlo.%s %%a%d, %%b%d : %s\n", id, op, id, id, scalar.text);
    text_printf(out, "stablehlo.return %%%c%d : %s\n})", op ? 'c' : 'b', id, scalar.text);
}

// ---- Arithmetic.

static void print_relu_squared(Text *out, Value node) {
    int id = node->id;
    print_constant(out, word("%%z%d", id).text, node->type, 0);
    text_printf(out, "%%r%d = stablehlo.maximum %s, %%z%d : %s\n", id, NAME(node->inputs[0]), id, TYPE_OF(node));
    text_printf(out, "%s = stablehlo.multiply %%r%d, %%r%d : %s\n", NAME(node), id, id, TYPE_OF(node));
}

static void print_map(Text *out, Value node) {
    Map map = node->attributes.map;
    if (map == MAP_RELU_SQUARED) {
        print_relu_squared(out, node);
        return;
    }
    bool is_comparison = map == MAP_LESS || map == MAP_LESS_EQUAL || map == MAP_EQUAL; // "compare LT, %a, %b"
    print_head(out, node, word("stablehlo.%s%s ", map_name(map), is_comparison ? "," : "").text);
    print_signature(out, node);
}

// StableHLO drops the reduced axes, and the graph keeps them with size 1 (keepdim=True). So a reshape follows.
static void print_reduce(Text *out, Value node) {
    int id = node->id;
    int first = node->attributes.reduce.first_axis;
    int end = node->attributes.reduce.end_axis;
    bool is_sum = node->attributes.reduce.kind == REDUCE_SUM;
    Type scalar = SCALAR(node->type.dtype);
    Type reduced = scalar;
    for (int axis = 0; axis < node->type.rank; axis++) {
        if (axis >= first && axis < end) continue;
        reduced.dims[reduced.rank] = node->type.dims[axis];
        reduced.rank++;
    }
    print_constant(out, word("%%z%d", id).text, scalar, is_sum ? 0 : -INFINITY);
    text_printf(out, "%%r%d = \"stablehlo.reduce\"(%s, %%z%d) ", id, NAME(node->inputs[0]), id);
    print_combiner(out, node, is_sum ? "add" : "maximum");
    text_printf(out, " {dimensions = array<i64: %s>} : (%s, %s) -> %s\n", axes_word(first, end).text,
                TYPE_OF(node->inputs[0]), TENSOR(scalar), TENSOR(reduced));
    text_printf(out, "%s = stablehlo.reshape %%r%d : (%s) -> %s\n", NAME(node), id, TENSOR(reduced), TYPE_OF(node));
}

// dot_general is like einsum: it names the batch axes, and each operand's contracting axis, the one that is summed
// over.
static void print_matmul(Text *out, Value node) {
    int batch_rank = node->type.rank - 2;
    int row_axis = batch_rank, column_axis = batch_rank + 1;
    int contracting_a = node->attributes.matmul.transpose_a ? row_axis : column_axis;
    int contracting_b = node->attributes.matmul.transpose_b ? column_axis : row_axis;
    print_head(out, node, "stablehlo.dot_general ");
    Word batch_axes = axes_word(0, batch_rank);
    if (batch_rank) text_printf(out, ", batching_dims = [%s] x [%s]", batch_axes.text, batch_axes.text);
    text_printf(out, ", contracting_dims = [%d] x [%d]", contracting_a, contracting_b);
    // Without this an accelerator rounds f32 operands to fewer bits.
    if (node->inputs[0]->type.dtype == F32) text_add(out, ", precision = [HIGHEST, HIGHEST]");
    print_signature(out, node);
}

// ---- Rearranging.

static void print_reshape(Text *out, Value node) {
    print_head(out, node, "stablehlo.reshape ");
    print_signature(out, node);
}

static void print_transpose(Text *out, Value node) {
    int64_t order[MAX_RANK] = {0};
    for (int axis = 0; axis < node->type.rank; axis++) order[axis] = node->attributes.order[axis];
    print_head(out, node, "stablehlo.transpose ");
    text_printf(out, ", dims = [%s]", numbers_word(order, node->type.rank).text);
    print_signature(out, node);
}

static void print_broadcast(Text *out, Value node) {
    print_head(out, node, "stablehlo.broadcast_in_dim ");
    text_printf(out, ", dims = [%s]", axes_word(0, node->type.rank).text);
    print_signature(out, node);
}

static void print_concat(Text *out, Value node) {
    print_head(out, node, "stablehlo.concatenate ");
    text_printf(out, ", dim = %d", node->attributes.slice.axis);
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

// Reads or overwrites a slice whose start is known only at run time. StableHLO wants a start for every axis.
static void print_dynamic_slice(Text *out, Value node) {
    bool is_update = node->op == OP_UPDATE_SLICE;
    Value begin = node->inputs[1];
    Value tensors[] = {node->inputs[0], is_update ? node->inputs[2] : NULL}; // the whole, and the update
    size_t tensor_count = is_update ? 2 : 1;
    Word zero = word("%%z%d", node->id);
    print_constant(out, zero.text, SCALAR(I32), 0);
    text_printf(out, "%s = stablehlo.dynamic_%s ", NAME(node), is_update ? "update_slice" : "slice");
    print_list(out, NAMES, tensors, tensor_count);
    for (int axis = 0; axis < node->type.rank; axis++) {
        Word start = axis == node->attributes.slice.axis ? name_word(begin) : zero;
        text_printf(out, ", %s", start.text);
    }
    if (!is_update) text_printf(out, ", sizes = [%s]", numbers_word(node->type.dims, node->type.rank).text);
    text_add(out, " : (");
    print_list(out, TYPES, tensors, tensor_count);
    for (int axis = 0; axis < node->type.rank; axis++) text_add(out, ", tensor<i32>");
    text_printf(out, ") -> %s\n", TYPE_OF(node));
}

// x[i : i + N, j] = row
static void print_set_slot(Text *out, Value node) {
    Value x = node->inputs[0];
    Value i = node->inputs[1], j = node->inputs[2];
    Value row = node->inputs[3];
    print_constant(out, word("%%z%d", node->id).text, SCALAR(I32), 0);
    text_printf(out, "%s = stablehlo.dynamic_update_slice %s, %s, %s, %s, %%z%d", NAME(node), NAME(x), NAME(row),
                NAME(i), NAME(j), node->id);
    text_printf(out, " : (%s, %s, tensor<i32>, tensor<i32>, tensor<i32>) -> %s\n", TYPE_OF(x), TYPE_OF(row),
                TYPE_OF(node));
}

// table[ids]: a slice of one whole row for each id.
static void print_gather(Text *out, Value node) {
    Type one_row = with_dim(node->type, 0, 1);
    print_head(out, node, "\"stablehlo.gather\"(");
    text_printf(out,
                ") {dimension_numbers = #stablehlo.gather<offset_dims = [%s], collapsed_slice_dims = [0], "
                "start_index_map = [0], index_vector_dim = 1>, slice_sizes = array<i64: %s>}",
                axes_word(1, node->type.rank).text, numbers_word(one_row.dims, one_row.rank).text);
    print_signature(out, node);
}

// table[ids] = rows, or table[ids] += rows
static void print_scatter(Text *out, Value node) {
    print_head(out, node, "\"stablehlo.scatter\"(");
    text_add(out, ") ");
    print_combiner(out, node, node->op == OP_SET_ROWS ? NULL : "add");
    text_add(out, " {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], "
                  "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}");
    print_signature(out, node);
}

// ---- Across replicas.

// All-reduce, reduce-scatter or all-gather, as in torch.distributed, over one group of all the replicas.
static void print_collective(Text *out, Value node) {
    print_head(out, node, word("\"stablehlo.%s\"(", op_info(node)->name).text);
    text_add(out, ") ");
    if (node->op != OP_ALL_GATHER) print_combiner(out, node, "add");
    text_add(out, " {");
    if (node->op == OP_ALL_GATHER) text_add(out, "all_gather_dim = 0 : i64, ");
    if (node->op == OP_REDUCE_SCATTER) text_add(out, "scatter_dimension = 0 : i64, ");
    text_add(out, "replica_groups = dense<[[");
    for (int i = 0; i < node->attributes.replicas; i++) text_printf(out, "%s%d", i ? ", " : "", i);
    text_printf(out, "]]> : tensor<1x%dxi64>}", node->attributes.replicas);
    print_signature(out, node);
}

static void print_replica_id(Text *out, Value node) {
    text_printf(out, "%%r%d = stablehlo.replica_id : tensor<ui32>\n", node->id);
    text_printf(out, "%s = stablehlo.convert %%r%d : (tensor<ui32>) -> tensor<i32>\n", NAME(node), node->id);
}

// ---- Control flow.

static bool print_region(Text *out, const Region *region);

static bool is_map(Value node, Map map) { return node->op == OP_MAP && node->attributes.map == map; }

// Only steps of one count, as XLA can miscount longer ones: it never runs a loop from 0 to below 1 by 8.
static bool is_increment_of(Value next, Value counter) {
    if (!is_map(next, MAP_ADD) || next->inputs[0] != counter) return false;
    Value step = next->inputs[1];
    return step->op == OP_CONSTANT && step->attributes.constant == 1;
}

// The loop `for (counter = constant; counter < limit; counter++)`, with a constant limit that it starts below.
typedef struct {
    Value counter; // as the body sees it
    Value limit;
} CountedLoop;

// Our loops carry their condition, as their first value. This recognizes one whose condition is `counter + 1 < limit`.
static bool match_counted_loop(const Region *body, CountedLoop *loop) {
    Value first_condition = body->initial.items[0];
    if (first_condition->op != OP_CONSTANT || first_condition->attributes.constant == 0) return false;
    Value next_condition = body->yielded.items[0];
    if (!is_map(next_condition, MAP_LESS)) return false;
    Value next_count = next_condition->inputs[0];
    Value limit = next_condition->inputs[1];
    if (limit->op != OP_CONSTANT) return false;

    for (size_t i = 1; i < body->yielded.count; i++) {
        Value counter = body->carried.items[i];
        if (body->yielded.items[i] != next_count || !is_increment_of(next_count, counter)) continue;
        Value start = body->initial.items[i];
        if (start->op == OP_CONSTANT && start->attributes.constant < limit->attributes.constant) {
            *loop = (CountedLoop){counter, limit};
            return true;
        }
    }
    return false;
}

bool has_uncounted_loop(const Graph *graph) {
    for (size_t i = 0; i < graph->regions.count; i++) {
        const Region *body = graph->regions.items[i];
        bool is_live_loop = body->owner && body->owner->live && body->owner->op == OP_WHILE;
        CountedLoop loop;
        if (is_live_loop && !match_counted_loop(body, &loop)) return true;
    }
    return false;
}

// XLA knows a loop's trip count only if its condition compares the counter itself. A GPU's host then need not wait for
// the card at every iteration.
static void print_loop_condition(Text *out, const Region *body) {
    CountedLoop loop;
    if (!match_counted_loop(body, &loop)) {
        print_op_on_list(out, "stablehlo.return", body->carried.items, 1); // the condition that it carries
        return;
    }
    int id = body->owner->id;
    print_constant(out, word("%%limit%d", id).text, loop.limit->type, loop.limit->attributes.constant);
    text_printf(out, "%%more%d = stablehlo.compare LT, %s, %%limit%d : (%s, %s) -> tensor<i1>\n", id,
                NAME(loop.counter), id, TYPE_OF(loop.counter), TYPE_OF(loop.limit));
    text_printf(out, "stablehlo.return %%more%d : tensor<i1>\n", id);
}

static void print_block_arguments(Text *out, const Values *arguments) {
    text_add(out, "^bb0(");
    print_list(out, NAMES_WITH_TYPES, arguments->items, arguments->count);
    text_add(out, "):\n");
}

// A `while` has two blocks of code, the condition and the body. Each takes all the carried values.
static bool print_while(Text *out, Value node) {
    const Region *body = node->attributes.body;
    size_t count = body->carried.count;
    text_printf(out, "%s:%zu = \"stablehlo.while\"(", NAME(node), count);
    print_list(out, NAMES, node->inputs, count);
    text_add(out, ") ({\n");
    print_block_arguments(out, &body->carried);
    print_loop_condition(out, body);
    text_add(out, "}, {\n");
    print_block_arguments(out, &body->carried);
    if (!print_region(out, body)) return false;
    print_op_on_list(out, "stablehlo.return", body->yielded.items, count);
    // The compiler keeps a frontend attribute in its dumps, where estimate/ reads it back.
    text_printf(out, "}) {mhlo.frontend_attributes = {rounds = \"%d\"}} : (", MAX(1, body->rounds));
    print_list(out, TYPES, node->inputs, count);
    text_add(out, ") -> (");
    print_list(out, TYPES, node->inputs, count);
    text_add(out, ")\n");
    return true;
}

// The `else` block returns the carried values as they were.
static bool print_if(Text *out, Value node) {
    const Region *body = node->attributes.body;
    size_t count = body->carried.count;
    Value condition = node->inputs[count];
    text_printf(out, "%s:%zu = \"stablehlo.if\"(%s) ({\n", NAME(node), count, NAME(condition));
    if (!print_region(out, body)) return false;
    print_op_on_list(out, "stablehlo.return", body->yielded.items, count);
    text_add(out, "}, {\n");
    print_op_on_list(out, "stablehlo.return", node->inputs, count);
    text_add(out, "}) : (tensor<i1>) -> (");
    print_list(out, TYPES, node->inputs, count);
    text_add(out, ")\n");
    return true;
}

static void print_barrier(Text *out, Value node) {
    text_printf(out, "%s:%d = ", NAME(node), node->result_count);
    print_op_on_list(out, "stablehlo.optimization_barrier", node->inputs, node->input_count);
}

// ---- The whole program.

static bool print_node(Text *out, Value node) {
    switch (node->op) {
    case OP_FEED:
    case OP_VARIABLE:
    case OP_CARRIED:
    case OP_RESULT: break; // each is named by the function, block or op that it comes from
    case OP_CONSTANT: print_constant(out, NAME(node), node->type, node->attributes.constant); break;
    case OP_IOTA: text_printf(out, "%s = stablehlo.iota dim = 0 : %s\n", NAME(node), TYPE_OF(node)); break;
    case OP_RESHAPE: print_reshape(out, node); break;
    case OP_TRANSPOSE: print_transpose(out, node); break;
    case OP_BROADCAST: print_broadcast(out, node); break;
    case OP_SLICE: print_slice(out, node); break;
    case OP_SLICE_AT:
    case OP_UPDATE_SLICE: print_dynamic_slice(out, node); break;
    case OP_SET_SLOT: print_set_slot(out, node); break;
    case OP_CONCAT: print_concat(out, node); break;
    case OP_GATHER_ROWS: print_gather(out, node); break;
    case OP_SCATTER_ADD_ROWS:
    case OP_SET_ROWS: print_scatter(out, node); break;
    case OP_MAP: print_map(out, node); break;
    case OP_REDUCE: print_reduce(out, node); break;
    case OP_MATMUL: print_matmul(out, node); break;
    case OP_IF: return print_if(out, node);
    case OP_WHILE: return print_while(out, node);
    case OP_BARRIER: print_barrier(out, node); break;
    case OP_REPLICA: print_replica_id(out, node); break;
    case OP_ALL_REDUCE:
    case OP_REDUCE_SCATTER:
    case OP_ALL_GATHER: print_collective(out, node); break;
    case OP_CUSTOM: return ((const CustomCall *)node->attributes.custom)->print(out, node);
    default: assert(!"coarse ops are expanded before printing");
    }
    return true;
}

static bool print_region(Text *out, const Region *region) {
    for (size_t i = 0; i < region->nodes.count; i++)
        if (!print_node(out, region->nodes.items[i])) return false;
    return true;
}

// An MLIR symbol can't have a dash.
static Word module_name(const Graph *graph) {
    Word name = word("%s", graph->name);
    for (char *letter = name.text; *letter; letter++)
        if (*letter == '-') *letter = '_';
    return name;
}

// Prints @main's arguments, and lists its results.
static void print_arguments(Text *out, const Graph *graph, Values *results) {
    for (size_t i = 0; i < graph->fetches.count; i++) PUSH(results, graph->fetches.items[i]);
    print_list(out, NAMES_WITH_TYPES, graph->feeds.items, graph->feeds.count);
    for (size_t i = 0; i < graph->bindings.count; i++) {
        Binding binding = graph->bindings.items[i];
        if (i || graph->feeds.count) text_add(out, ", ");
        print_list(out, NAMES_WITH_TYPES, &binding.before, 1);
        if (!binding.after) continue;
        // Donation: the result with this index takes over the argument's memory.
        text_printf(out, " {tf.aliasing_output = %zu : i32}", results->count);
        PUSH(results, binding.after);
    }
}

bool print_stablehlo(const Graph *graph, int replicas, Text *out) {
    text_printf(out, "module @%s attributes {mhlo.num_replicas = %d : i32, mhlo.num_partitions = 1 : i32} {\n",
                module_name(graph).text, replicas);
    Values results = {0};
    text_add(out, "func.func public @main(");
    print_arguments(out, graph, &results);
    text_add(out, ") -> (");
    print_list(out, TYPES, results.items, results.count);
    text_add(out, ") {\n");
    bool ok = print_region(out, graph->root);
    print_op_on_list(out, "return", results.items, results.count);
    text_add(out, "}\n}\n");
    free(results.items);
    return ok;
}

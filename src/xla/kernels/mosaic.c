#include "xla/kernels/mosaic.h"

#include <assert.h>

#include "graph/op_table.h"

#define VECTOR(type) word("vector<%s>", shape_word(type).text).text
#define VECTOR_OF(value) VECTOR((value)->type)
#define MEMREF_OF(value) word("memref<%s, #tpu.memory_space<vmem>>", shape_word((value)->type).text).text
#define OP(name) "\"stable_mosaic." name "\""

// The node's result, from its inputs as they are.
static void print_op(Text *out, Value node, const char *op, const char *attributes) {
    text_printf(out, "%s = \"stable_mosaic.%s\"(", NAME(node), op);
    print_list(out, NAMES, node->inputs, node->input_count);
    text_printf(out, ") {%s} : (", attributes);
    for (int i = 0; i < node->input_count; i++) text_printf(out, "%s%s", i ? ", " : "", VECTOR_OF(node->inputs[i]));
    text_printf(out, ") -> %s\n", VECTOR_OF(node));
}

static void print_splat(Text *out, const char *name, Type type, double value) {
    text_printf(out, "%s = " OP("arith.constant") "() {value = dense<%s> : %s} : () -> %s\n", name,
                literal_word(type.dtype, value).text, VECTOR(type), VECTOR(type));
}

static void print_number(Text *out, const char *name, int64_t value, const char *type) {
    text_printf(out, "%s = " OP("arith.constant") "() {value = %lld : %s} : () -> %s\n", name, (long long)value, type,
                type);
}

static void print_map(Text *out, Value node) {
    static const char *const on_floats[MAP_SELECT + 1] = {
        [MAP_EXP] = "math.exp",   [MAP_RSQRT] = "math.rsqrt", [MAP_ADD] = "arith.addf",     [MAP_SUB] = "arith.subf",
        [MAP_MUL] = "arith.mulf", [MAP_DIV] = "arith.divf",   [MAP_SELECT] = "arith.select"};
    Map map = node->attributes.map;
    if (map == MAP_CAST)
        print_op(out, node, node->type.dtype == F32 ? "arith.extf" : "arith.truncf", "");
    else if (is_float(node->type.dtype))
        print_op(out, node, on_floats[map], "");
    else if (map == MAP_LESS_EQUAL)
        print_op(out, node, "arith.cmpi", "predicate = 3 : i64");
    else
        print_op(out, node, map == MAP_SUB ? "arith.subi" : "arith.andi", "");
}

// Rows are loaded and stored whole, inside their block.
static bool rows_fit(Type piece, int64_t first_row, Type block) {
    return piece.rank == 2 && piece.dims[1] == block.dims[1] && first_row >= 0 &&
           first_row + piece.dims[0] <= block.dims[0];
}

static void print_load(Text *out, Value node) {
    Value block = node->op == OP_SLICE ? node->inputs[0] : node;
    assert(block->op == OP_FEED && (block == node || node->attributes.slice.axis == 0));
    assert(rows_fit(node->type, block == node ? 0 : node->attributes.slice.begin, block->type));
    print_number(out, word("%%at%d", node->id).text, block == node ? 0 : node->attributes.slice.begin, "index");
    text_printf(out, "%s = " OP("vector.load") "(%%in%d, %%at%d, %%origin) : (%s, index, index) -> %s\n", NAME(node),
                block->id, node->id, MEMREF_OF(block), VECTOR_OF(node));
}

// A piece is stored as soon as it exists, so that it holds no registers.
static void print_stores(Text *out, Value node) {
    const Values *outputs = &node->graph->fetches;
    for (size_t i = 0; i < outputs->count; i++) {
        Value whole = outputs->items[i];
        int piece_count = whole->op == OP_CONCAT ? whole->input_count : 1;
        int64_t row = 0;
        for (int piece = 0; piece < piece_count; piece++, row += node->type.dims[0]) {
            if (node != (whole->op == OP_CONCAT ? whole->inputs[piece] : whole)) continue;
            assert(node->type.dims[0] * piece_count == whole->type.dims[0] && rows_fit(node->type, row, whole->type));
            print_number(out, word("%%to%d_%zu", node->id, i).text, row, "index");
            text_printf(
                out,
                OP("tpu.vector_store") "(%s, %%out%zu, %%to%d_%zu, %%origin) {add = false, operandSegmentSizes = "
                                       "array<i32: 1, 1, 2, 0>, strides = array<i32>} : (%s, %s, index, index) -> ()\n",
                NAME(node), i, node->id, i, VECTOR_OF(node), MEMREF_OF(whole));
        }
    }
}

// The only concatenation of columns is a value's two halves changing places.
static void print_rotation(Text *out, Value node) {
    Value x = node->inputs[0]->inputs[0];
    assert(node->input_count == 2 && node->inputs[1]->inputs[0] == x && node->inputs[1]->attributes.slice.begin == 0);
    print_number(out, word("%%by%d", node->id).text, node->inputs[0]->type.dims[1], "i32");
    text_printf(out, "%s = " OP("tpu.dynamic_rotate") "(%s, %%by%d) {dimension = 1 : si32} : (%s, i32) -> %s\n",
                NAME(node), NAME(x), node->id, VECTOR_OF(x), VECTOR_OF(x));
}

static void print_row_sum(Text *out, Value node) {
    assert(node->attributes.reduce.kind == REDUCE_SUM && node->attributes.reduce.first_axis == 1);
    Type sums = TYPE(F32, node->type.dims[0]);
    print_splat(out, word("%%z%d", node->id).text, sums, 0);
    text_printf(out,
                "%%r%d = " OP("vector.multi_reduction") "(%s, %%z%d) {kind = #vector.kind<add>, reduction_dims = "
                                                        "array<i64: 1>} : (%s, %s) -> %s\n",
                node->id, NAME(node->inputs[0]), node->id, VECTOR_OF(node->inputs[0]), VECTOR(sums), VECTOR(sums));
    text_printf(out, "%s = " OP("vector.shape_cast") "(%%r%d) : (%s) -> %s\n", NAME(node), node->id, VECTOR(sums),
                VECTOR_OF(node));
}

static void print_matmul(Text *out, Value node) {
    int left = node->attributes.matmul.transpose_a, right = !node->attributes.matmul.transpose_b; // the axes that stay
    print_splat(out, word("%%z%d", node->id).text, node->type, 0);
    text_printf(
        out,
        "%s = " OP("tpu.matmul") "(%s, %s, %%z%d) {dimension_numbers = #tpu.dot_dimension_numbers<[%d], [%d], [%d], "
                                 "[%d], [0, %d, 1, %d], [], []>, transpose_lhs = false, transpose_rhs = false} : (%s, "
                                 "%s, %s) -> %s\n",
        NAME(node), NAME(node->inputs[0]), NAME(node->inputs[1]), node->id, !left, !right, left, right, left, right,
        VECTOR_OF(node->inputs[0]), VECTOR_OF(node->inputs[1]), VECTOR_OF(node), VECTOR_OF(node));
}

static void print_broadcast(Text *out, Value node) {
    Value from = node->inputs[0];
    if (from->op != OP_RESHAPE)
        print_op(out, node, "vector.broadcast", "");
    else // of an iota
        text_printf(out, "%s = " OP("tpu.iota") "() {dimensions = array<i32: %d>} : () -> %s\n", NAME(node),
                    from->type.dims[0] == 1, VECTOR_OF(node));
}

static void print_node(Text *out, Value node) {
    switch (node->op) {
    case OP_FEED: // loaded whole only where a block has a single tile; otherwise this load is dead
    case OP_SLICE:
        if (node->op == OP_FEED || node->inputs[0]->op == OP_FEED) print_load(out, node);
        break;
    case OP_CONCAT:
        if (node->attributes.slice.axis == 1) print_rotation(out, node);
        break;
    case OP_CONSTANT: print_splat(out, NAME(node), node->type, node->attributes.constant); break;
    case OP_MAP: print_map(out, node); break;
    case OP_REDUCE: print_row_sum(out, node); break;
    case OP_MATMUL: print_matmul(out, node); break;
    case OP_BROADCAST: print_broadcast(out, node); break;
    case OP_TRANSPOSE: print_op(out, node, "tpu.transpose", "permutation = array<i64: 1, 0>"); break;
    default: assert(node->op == OP_IOTA || (node->op == OP_RESHAPE && node->inputs[0]->op == OP_IOTA));
    }
    print_stores(out, node);
}

static void print_index_map(Text *out, int operand, int64_t divisor) {
    text_add(out, OP("func.func") "() ({\n^bb0(%row: i32, %column: i32):\n");
    print_number(out, "%n", divisor, "i32");
    if (divisor > 1) text_add(out, "%shared = " OP("arith.divsi") "(%column, %n) : (i32, i32) -> i32\n");
    text_printf(out, OP("func.return") "(%s) : (i32, i32) -> ()\n",
                !divisor       ? "%n, %n"
                : divisor == 1 ? "%row, %column"
                               : "%row, %shared");
    text_printf(out, "}) {sym_name = \"block%d\", function_type = (i32, i32) -> (i32, i32)} : () -> ()\n", operand);
}

static void print_attributes(Text *out, const GridKernel *kernel, const Value *blocks, int count) {
    text_printf(out,
                "}) {sym_name = \"%s\", tpu.core_type = #tpu.core_type<tc>, scalar_prefetch = 0 : i64, "
                "scratch_operands = 0 : i64, function_type = (i32, i32",
                kernel->name);
    for (int i = 0; i < count; i++) text_printf(out, ", %s", MEMREF_OF(blocks[i]));
    text_printf(out,
                ") -> (), iteration_bounds = array<i64: %lld, %lld>, dimension_semantics = "
                "[#tpu.dimension_semantics<parallel>, #tpu.dimension_semantics<parallel>], window_params = [",
                (long long)kernel->rows, (long long)kernel->columns);
    for (int i = 0; i < count; i++)
        text_printf(out, "%s{transform_indices = @block%d, window_bounds = array<i64: %s>}", i ? ", " : "", i,
                    numbers_word(kernel->block.dims, 2).text);
    text_add(out, "]} : () -> ()\n");
}

// The blocks that the grid's cells take must tile the operand exactly.
static bool blocks_cover(const GridKernel *kernel, Type operand, int64_t divisor) {
    if (!divisor) return same_shape(operand, kernel->block);
    const int64_t *block = kernel->block.dims;
    return divisor > 0 && kernel->columns % divisor == 0 &&
           same_shape(operand, TYPE(F32, kernel->rows * block[0], kernel->columns / divisor * block[1]));
}

bool grid_is_sound(Value node) {
    const GridKernel *kernel = grid_kernel_of(node);
    bool ok = kernel->rows > 0 && kernel->columns > 0 && kernel->block.rank == 2 &&
              kernel->block.dims[0] % SUBLANES == 0 && kernel->block.dims[1] % LANES == 0 &&
              node->input_count <= MAX_GRID_OPERANDS && node->result_count == kernel->output_count;
    for (int i = 0; i < node->input_count && ok; i++)
        ok = blocks_cover(kernel, node->inputs[i]->type, kernel->divisors[i]);
    for (int i = 0; i < node->result_count && ok; i++) ok = blocks_cover(kernel, node->results[i]->type, 1);
    return ok;
}

void print_mosaic(Value node, Text *out) {
    const GridKernel *kernel = grid_kernel_of(node);
    assert(grid_is_sound(node));
    Graph *body = graph_new(kernel->name);
    Value blocks[MAX_GRID_OPERANDS + MAX_COARSE_RESULTS], *outputs = blocks + node->input_count;
    for (int i = 0; i < node->input_count; i++)
        blocks[i] = graph_feed(body, with_dtype(kernel->block, node->inputs[i]->type.dtype));
    kernel->body(kernel, blocks, outputs);
    for (int i = 0; i < kernel->output_count; i++) {
        assert(same_type(outputs[i]->type, kernel->block));
        graph_fetch(outputs[i]);
    }
    assert(!body->error);
    graph_prune(body);

    text_add(out, "module attributes {stable_mosaic.version = 11 : i64} {\n" OP(
                      "func.func") "() ({\n^bb0(%row: i32, %column: i32");
    for (int i = 0; i < node->input_count; i++) text_printf(out, ", %%in%d: %s", blocks[i]->id, MEMREF_OF(blocks[i]));
    for (int i = 0; i < kernel->output_count; i++) text_printf(out, ", %%out%d: %s", i, MEMREF_OF(outputs[i]));
    text_add(out, "):\n");
    print_number(out, "%origin", 0, "index");
    for (size_t at = 0; at < body->root->nodes.count; at++) print_node(out, body->root->nodes.items[at]);
    text_add(out, OP("func.return") "() : () -> ()\n");
    int count = node->input_count + kernel->output_count;
    print_attributes(out, kernel, blocks, count);
    for (int i = 0; i < count; i++) print_index_map(out, i, i < node->input_count ? kernel->divisors[i] : 1);
    text_add(out, "}\n");
    graph_free(body);
}

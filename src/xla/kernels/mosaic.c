// The Mosaic printer. It builds the kernel's body as a graph of its own, whose feeds and fetches are the blocks.
//
// In Mosaic a block is a `memref`, a reference to VMEM, and every other value is a `vector`, held in registers. The
// inputs' blocks are named %in0, %in1... and the outputs' %out0, %out1...
//
// A test holds the text of the real kernels to what libtpu has compiled. Run `make test-tpu` before changing it.
#include "xla/kernels/mosaic.h"

#include <assert.h>

#include "graph/op_table.h"

#define VECTOR(type) word("vector<%s>", shape_word(type).text).text
#define VECTOR_OF(value) VECTOR((value)->type)
#define MEMREF_OF(value) word("memref<%s, #tpu.memory_space<vmem>>", shape_word((value)->type).text).text
// In the versioned form of Mosaic that libtpu reads, every op's name has this prefix.
#define OP(name) "\"stable_mosaic." name "\""

// An op whose operands are just the node's inputs.
static void print_op(Text *out, Value node, const char *op, const char *attributes) {
    text_printf(out, "%s = " OP("%s") "(", NAME(node), op);
    print_list(out, NAMES, node->inputs, node->input_count);
    text_printf(out, ") {%s} : (", attributes);
    for (int i = 0; i < node->input_count; i++) text_printf(out, "%s%s", i ? ", " : "", VECTOR_OF(node->inputs[i]));
    text_printf(out, ") -> %s\n", VECTOR_OF(node));
}

// A vector with one value throughout.
static void print_constant(Text *out, const char *name, Type type, double value) {
    text_printf(out, "%s = " OP("arith.constant") "() {value = dense<%s> : %s} : () -> %s\n", name,
                literal_word(type.dtype, value).text, VECTOR(type), VECTOR(type));
}

static void print_integer(Text *out, const char *name, int64_t value, const char *type) {
    text_printf(out, "%s = " OP("arith.constant") "() {value = %lld : %s} : () -> %s\n", name, (long long)value, type,
                type);
}

// ---- Arithmetic.

// Mosaic has different ops for floats and for integers. A `select` goes by the values that it chooses between.
static DType operand_dtype(Value map) { return map->inputs[map->input_count - 1]->type.dtype; }

// These are only the ones that our kernels use. NULL for any other.
static const char *mosaic_map_name(Value node) {
    Map map = node->attributes.map;
    DType from = operand_dtype(node), to = node->type.dtype;
    if (map == MAP_CAST && from == BF16 && to == F32) return "arith.extf";
    if (map == MAP_CAST && from == F32 && to == BF16) return "arith.truncf";
    if (is_float(from)) {
        switch (map) {
        case MAP_EXP: return "math.exp";
        case MAP_RSQRT: return "math.rsqrt";
        case MAP_ADD: return "arith.addf";
        case MAP_SUB: return "arith.subf";
        case MAP_MUL: return "arith.mulf";
        case MAP_DIV: return "arith.divf";
        case MAP_SELECT: return "arith.select";
        default: return NULL;
        }
    }
    switch (map) {
    case MAP_SUB: return "arith.subi";
    case MAP_AND: return "arith.andi";
    case MAP_LESS_EQUAL: return "arith.cmpi";
    default: return NULL;
    }
}

static bool print_map(Text *out, Value node) {
    static const char signed_less_or_equal[] = "predicate = 3 : i64";
    Map map = node->attributes.map;
    const char *op = mosaic_map_name(node);
    if (!op) return fail("the Mosaic printer has no op for %s on %s", map_name(map), dtype_name(operand_dtype(node)));
    print_op(out, node, op, map == MAP_LESS_EQUAL ? signed_less_or_equal : "");
    return true;
}

// [R, C] -> [R] -> [R, 1]
static void print_row_sum(Text *out, Value node) {
    assert(node->attributes.reduce.kind == REDUCE_SUM && node->attributes.reduce.first_axis == 1);
    Value x = node->inputs[0];
    Type sums = TYPE(F32, node->type.dims[0]);
    print_constant(out, word("%%z%d", node->id).text, sums, 0);
    text_printf(out, "%%r%d = " OP("vector.multi_reduction") "(%s, %%z%d) ", node->id, NAME(x), node->id);
    text_printf(out, "{kind = #vector.kind<add>, reduction_dims = array<i64: 1>} : (%s, %s) -> %s\n", VECTOR_OF(x),
                VECTOR(sums), VECTOR(sums));
    text_printf(out, "%s = " OP("vector.shape_cast") "(%%r%d) : (%s) -> %s\n", NAME(node), node->id, VECTOR(sums),
                VECTOR_OF(node));
}

// Mosaic's matmul adds to an accumulator, here zeros. Of each operand it names the axis that is summed over, and the
// axis that is kept.
static void print_matmul(Text *out, Value node) {
    Value a = node->inputs[0], b = node->inputs[1];
    int kept_a = node->attributes.matmul.transpose_a ? 1 : 0;
    int kept_b = node->attributes.matmul.transpose_b ? 0 : 1;
    int summed_a = 1 - kept_a, summed_b = 1 - kept_b;
    print_constant(out, word("%%z%d", node->id).text, node->type, 0);
    text_printf(out, "%s = " OP("tpu.matmul") "(%s, %s, %%z%d) ", NAME(node), NAME(a), NAME(b), node->id);
    text_printf(out, "{dimension_numbers = #tpu.dot_dimension_numbers<[%d], [%d], [%d], [%d], [0, %d, 1, %d], [], []>",
                summed_a, summed_b, kept_a, kept_b, kept_a, kept_b);
    text_printf(out, ", transpose_lhs = false, transpose_rhs = false} : (%s, %s, %s) -> %s\n", VECTOR_OF(a),
                VECTOR_OF(b), VECTOR_OF(node), VECTOR_OF(node));
}

// ---- Rearranging.

// The only concatenation of columns is a value's two halves changing places, which is torch.roll by half its width.
static void print_roll(Text *out, Value node) {
    assert(node->input_count == 2);
    Value second_half = node->inputs[0], first_half = node->inputs[1];
    Value x = second_half->inputs[0];
    assert(first_half->inputs[0] == x && first_half->attributes.slice.begin == 0);
    print_integer(out, word("%%by%d", node->id).text, second_half->type.dims[1], "i32");
    text_printf(out, "%s = " OP("tpu.dynamic_rotate") "(%s, %%by%d) {dimension = 1 : si32} : (%s, i32) -> %s\n",
                NAME(node), NAME(x), node->id, VECTOR_OF(x), VECTOR_OF(x));
}

// An iota (torch.arange) is only ever reshaped to a row or a column and then broadcast. Mosaic does all three in one
// op.
static bool is_reshaped_iota(Value node) { return node->op == OP_RESHAPE && node->inputs[0]->op == OP_IOTA; }

static void print_broadcast(Text *out, Value node) {
    Value from = node->inputs[0];
    if (!is_reshaped_iota(from)) {
        print_op(out, node, "vector.broadcast", "");
        return;
    }
    int counting_axis = from->type.dims[0] == 1 ? 1 : 0;
    text_printf(out, "%s = " OP("tpu.iota") "() {dimensions = array<i32: %d>} : () -> %s\n", NAME(node), counting_axis,
                VECTOR_OF(node));
}

// ---- Loads and stores. They move whole rows, so their column is always %origin, which is 0.

static bool rows_fit(Type piece, int64_t first_row, Type block) {
    return piece.rank == 2 && piece.dims[1] == block.dims[1] && first_row >= 0 &&
           first_row + piece.dims[0] <= block.dims[0];
}

static void print_load(Text *out, Value node, Value block, int64_t first_row) {
    assert(rows_fit(node->type, first_row, block->type));
    print_integer(out, word("%%at%d", node->id).text, first_row, "index");
    text_printf(out, "%s = " OP("vector.load") "(%%in%d, %%at%d, %%origin) : (%s, index, index) -> %s\n", NAME(node),
                block->id, node->id, MEMREF_OF(block), VECTOR_OF(node));
}

// A slice of a block is a load. Any other slice is half of a roll, which print_roll sees to.
static void print_slice(Text *out, Value node) {
    Value from = node->inputs[0];
    if (from->op != OP_FEED) return;
    assert(node->attributes.slice.axis == 0);
    print_load(out, node, from, node->attributes.slice.begin);
}

static void print_store(Text *out, Value node, size_t output, int64_t first_row) {
    Value block = node->graph->fetches.items[output];
    assert(rows_fit(node->type, first_row, block->type));
    Word row = word("%%to%d_%zu", node->id, output);
    print_integer(out, row.text, first_row, "index");
    text_printf(out, OP("tpu.vector_store") "(%s, %%out%zu, %s, %%origin) ", NAME(node), output, row.text);
    text_add(out, "{add = false, operandSegmentSizes = array<i32: 1, 1, 2, 0>, strides = array<i32>}");
    text_printf(out, " : (%s, %s, index, index) -> ()\n", VECTOR_OF(node), MEMREF_OF(block));
}

// An output is one value, or a concatenation of equal pieces of rows. This stores the node wherever it is such a piece.
// That is done as soon as it exists, so that it holds no registers.
static void print_stores(Text *out, Value node) {
    const Values *outputs = &node->graph->fetches;
    for (size_t output = 0; output < outputs->count; output++) {
        Value whole = outputs->items[output];
        const Value *pieces = whole->op == OP_CONCAT ? whole->inputs : &whole;
        int piece_count = whole->op == OP_CONCAT ? whole->input_count : 1;
        for (int i = 0; i < piece_count; i++) {
            if (pieces[i] != node) continue;
            assert(node->type.dims[0] * piece_count == whole->type.dims[0]);
            print_store(out, node, output, i * node->type.dims[0]);
        }
    }
}

// ---- The whole kernel.

static bool print_node(Text *out, Value node) {
    if (node->op == OP_IOTA || is_reshaped_iota(node)) return true; // print_broadcast sees to them
    switch (node->op) {
    case OP_FEED: print_load(out, node, node, 0); break; // of the whole block; dead code if the body only slices it
    case OP_SLICE: print_slice(out, node); break;
    case OP_CONCAT:
        if (node->attributes.slice.axis == 1) print_roll(out, node); // rows are joined by print_stores
        break;
    case OP_CONSTANT: print_constant(out, NAME(node), node->type, node->attributes.constant); break;
    case OP_MAP: return print_map(out, node);
    case OP_REDUCE: print_row_sum(out, node); break;
    case OP_MATMUL: print_matmul(out, node); break;
    case OP_BROADCAST: print_broadcast(out, node); break;
    case OP_TRANSPOSE: print_op(out, node, "tpu.transpose", "permutation = array<i64: 1, 0>"); break;
    default: return fail("the Mosaic printer has no op for %s", op_info(node)->name);
    }
    return true;
}

// The attributes that make a function a kernel: its grid, whose cells may run in any order, and for each operand the
// shape of a block and the index map that chooses one.
static void print_kernel_attributes(Text *out, const GridKernel *kernel, const Graph *body) {
    text_printf(out,
                "{sym_name = \"%s\", tpu.core_type = #tpu.core_type<tc>, scalar_prefetch = 0 : i64, "
                "scratch_operands = 0 : i64, function_type = (i32, i32",
                kernel->name);
    for (size_t i = 0; i < body->feeds.count; i++) text_printf(out, ", %s", MEMREF_OF(body->feeds.items[i]));
    for (size_t i = 0; i < body->fetches.count; i++) text_printf(out, ", %s", MEMREF_OF(body->fetches.items[i]));
    text_printf(out,
                ") -> (), iteration_bounds = array<i64: %lld, %lld>, dimension_semantics = "
                "[#tpu.dimension_semantics<parallel>, #tpu.dimension_semantics<parallel>], window_params = [",
                (long long)kernel->rows, (long long)kernel->columns);
    for (size_t i = 0; i < body->feeds.count + body->fetches.count; i++)
        text_printf(out, "%s{transform_indices = @block%zu, window_bounds = array<i64: %s>}", i ? ", " : "", i,
                    numbers_word(kernel->block.dims, 2).text);
    text_add(out, "]}");
}

// The function that runs for each cell. It takes the cell's row and column, and then the blocks.
static bool print_kernel_function(Text *out, const GridKernel *kernel, const Graph *body) {
    text_add(out, OP("func.func") "() ({\n^bb0(%row: i32, %column: i32");
    for (size_t i = 0; i < body->feeds.count; i++)
        text_printf(out, ", %%in%d: %s", body->feeds.items[i]->id, MEMREF_OF(body->feeds.items[i]));
    for (size_t i = 0; i < body->fetches.count; i++)
        text_printf(out, ", %%out%zu: %s", i, MEMREF_OF(body->fetches.items[i]));
    text_add(out, "):\n");
    print_integer(out, "%origin", 0, "index");
    for (size_t i = 0; i < body->root->nodes.count; i++) {
        Value node = body->root->nodes.items[i];
        if (!print_node(out, node)) return false;
        print_stores(out, node);
    }
    text_add(out, OP("func.return") "() : () -> ()\n}) ");
    print_kernel_attributes(out, kernel, body);
    text_add(out, " : () -> ()\n");
    return true;
}

// An index map is a function from a cell's row and column to those of the block that it takes of one operand.
static void print_index_map(Text *out, int operand, int64_t divisor) {
    text_add(out, OP("func.func") "() ({\n^bb0(%row: i32, %column: i32):\n");
    print_integer(out, "%n", divisor, "i32");
    const char *block = "%row, %column";
    if (divisor == 0) {
        block = "%n, %n"; // (0, 0)
    } else if (divisor > 1) {
        text_add(out, "%shared = " OP("arith.divsi") "(%column, %n) : (i32, i32) -> i32\n");
        block = "%row, %shared";
    }
    text_printf(out, OP("func.return") "(%s) : (i32, i32) -> ()\n", block);
    text_printf(out, "}) {sym_name = \"block%d\", function_type = (i32, i32) -> (i32, i32)} : () -> ()\n", operand);
}

static Graph *build_body(const GridKernel *kernel, Value node) {
    Graph *body = graph_new(kernel->name);
    Value inputs[MAX_GRID_OPERANDS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = graph_feed(body, with_dtype(kernel->block, node->inputs[i]->type.dtype));
    Value outputs[MAX_COARSE_RESULTS];
    kernel->body(kernel, inputs, outputs);
    for (int i = 0; i < kernel->output_count; i++) {
        assert(same_type(outputs[i]->type, kernel->block));
        graph_fetch(outputs[i]);
    }
    assert(!body->error);
    graph_prune(body);
    return body;
}

bool print_mosaic(const GridKernel *kernel, Value node, Text *out) {
    assert(grid_is_sound(kernel, node));
    text_add(out, "module attributes {stable_mosaic.version = 11 : i64} {\n");
    Graph *body = build_body(kernel, node);
    bool ok = print_kernel_function(out, kernel, body);
    graph_free(body);
    if (!ok) return fail_in("kernel %s", kernel->name);
    for (int i = 0; i < node->input_count; i++) print_index_map(out, i, kernel->divisors[i]);
    for (int i = 0; i < kernel->output_count; i++) print_index_map(out, node->input_count + i, 1);
    text_add(out, "}\n");
    return true;
}

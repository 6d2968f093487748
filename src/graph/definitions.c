#include "graph/definitions.h"

#include <math.h>

#include "graph/layers.h"
#include "graph/ops.h"

// The mean over the last axis, plus `term`. On a GPU only a unary op can follow a sum in its kernel, so there the
// division and the term go inside the sum.
static Value row_mean_plus(Value x, double term) {
    int last = x->type.rank - 1;
    double share = 1 / (double)x->type.dims[last];
    if (x->graph->is_for_gpu) return op_sum(op_offset(op_scale(x, share), term * share), last);
    Value mean = op_scale(op_sum(x, last), share);
    return term > 0 ? op_offset(mean, term) : mean;
}

static Value inverse_rms(Value x, float epsilon) { return op_rsqrt(row_mean_plus(op_mul(x, x), epsilon)); }

void define_rms_norm(Value node, Value *results) {
    NormOptions options = node->attributes.norm;
    Value x = op_cast(node->inputs[0], F32);
    results[0] = op_cast(op_mul(x, op_scale(inverse_rms(x, options.epsilon), options.gain)), node->type.dtype);
}

void define_rms_norm_gradient(Value node, Value *results) {
    NormOptions options = node->attributes.norm;
    Value x = op_cast(node->inputs[0], F32), dy = op_cast(node->inputs[1], F32);
    Value inverse = inverse_rms(x, options.epsilon);
    Value along_x = op_mul(row_mean_plus(op_mul(x, dy), 0), op_mul(inverse, inverse));
    results[0] = op_cast(op_mul(op_sub(dy, op_mul(x, along_x)), op_scale(inverse, options.gain)), node->type.dtype);
}

// Each half is computed by itself, and they are joined. x is [N, H, D]; cos and sin are [N, 1, D/2].
static Value turn_by_halves(Value x, Value cos, Value sin) {
    int64_t half = x->type.dims[2] / 2;
    Value a = op_slice(x, 2, 0, half), b = op_slice(x, 2, half, half);
    Value turned[] = {op_add(op_mul(a, cos), op_mul(b, sin)), op_sub(op_mul(b, cos), op_mul(a, sin))};
    return op_concat(turned, 2, 2);
}

// The same with no joining, which on a GPU is a kernel of its own. It reads more, so it pays only for few rows.
enum { MAX_ROWS_TO_SELECT = 256 };
static Value turn_by_selecting(Value x, Value cos, Value sin) {
    int64_t rows = x->type.dims[0], half = x->type.dims[2] / 2;
    Value halves = RESHAPE(x, rows, x->type.dims[1], 2, half);
    Value which = RESHAPE(op_iota(x->graph, 2), 2, 1), is_first = op_equal(which, op_scalar_like(which, 0));
    Value other = op_select(is_first, op_slice(halves, 2, 1, 1), op_negate(op_slice(halves, 2, 0, 1))); // (b, -a)
    Value straight = op_mul(halves, RESHAPE(cos, rows, 1, 1, half));
    return op_reshape(op_add(straight, op_mul(other, RESHAPE(sin, rows, 1, 1, half))), x->type);
}

void define_rope(Value node, Value *results) {
    int64_t rows = node->type.dims[0], half = node->type.dims[2] / 2;
    Value x = op_cast(node->inputs[0], F32);
    Value cos = RESHAPE(node->inputs[1], rows, 1, half), sin = RESHAPE(node->inputs[2], rows, 1, half);
    bool spares_a_kernel = node->graph->is_for_gpu && rows <= MAX_ROWS_TO_SELECT;
    Value turned = spares_a_kernel ? turn_by_selecting(x, cos, sin) : turn_by_halves(x, cos, sin);
    results[0] = op_cast(turned, node->type.dtype);
}

// ---- Attention, by blocks of queries. Each block meets only the keys that its window reaches.

enum { MIN_QUERY_BLOCK = 128, MAX_QUERY_BLOCKS = 8 };

typedef struct {
    AttentionOptions options;
    int64_t batch, groups, group_size, queries, keys, block_size; // B, G, H / G, T, S
    Value q, k, v;                                                // [B, G, H/G, T, D], and twice [B, G, S, D]
    RowLayout layout;
} Attention;

typedef struct {
    int64_t first_query, queries, first_key, keys;
    Value q, k, v; // [B, G, H/G * queries, D], and twice [B, G, keys, D]
    Value scores;  // f32 [B, G, H/G * queries, keys], -inf where hidden
} Block;

static Value by_group(const Attention *a, Value x) { // [B, T, H, D] -> [B, G, H/G, T, D]
    return RESHAPE(TRANSPOSE(x, 0, 2, 1, 3), a->batch, a->groups, a->group_size, a->queries, x->type.dims[3]);
}

static Attention attention_of(Value node) {
    Value q = node->inputs[0], k = node->inputs[1], v = node->inputs[2];
    Attention a = {.options = node->attributes.attention, .layout = attention_layout(node)};
    a.batch = q->type.dims[0];
    a.queries = q->type.dims[1];
    a.keys = k->type.dims[1];
    a.groups = k->type.dims[2];
    a.group_size = q->type.dims[2] / a.groups;
    a.block_size = round_up(divide_up(a.queries, MAX_QUERY_BLOCKS), MIN_QUERY_BLOCK);
    a.q = by_group(&a, q);
    a.k = TRANSPOSE(k, 0, 2, 1, 3);
    a.v = TRANSPOSE(v, 0, 2, 1, 3);
    return a;
}

static Value block_rows(const Attention *a, const Block *block, Value x) { // [B, G, H/G, T, W] -> [B, G, rows, W]
    return RESHAPE(op_slice(x, 3, block->first_query, block->queries), a->batch, a->groups,
                   a->group_size * block->queries, x->type.dims[4]);
}

static Value by_head(const Attention *a, const Block *block, Value rows) { // [B, G, rows, W] -> [B, H, queries, W]
    return RESHAPE(rows, a->batch, a->groups * a->group_size, block->queries, rows->type.dims[3]);
}

// bool [rows, keys], or with a layout [B, 1, rows, keys]
static Value visible_keys(const Attention *a, const Block *block) {
    Graph *graph = a->q->graph;
    int64_t rows = a->group_size * block->queries;
    Value query = op_offset(op_iota(graph, block->queries), (double)(block->first_query - block->first_key));
    query = RESHAPE(op_broadcast(query, TYPE(I32, a->group_size, block->queries)), rows, 1);
    Value distance = op_sub(query, op_iota(graph, block->keys)); // [rows, keys]
    Value visible = op_less_equal(op_scalar_like(distance, 0), distance);
    if (a->layout.ends) { // the keys then start at 0
        Value ends = RESHAPE(op_slice(a->layout.ends, 1, 0, block->keys), a->batch, 1, 1, block->keys);
        visible = op_and(visible, op_less(query, ends));
        if (a->options.window >= a->keys) return visible;
        Value of_keys = op_reshape(op_slice(a->layout.positions, 1, 0, block->keys), ends->type);
        Value of_queries = op_slice(a->layout.positions, 1, block->first_query, block->queries);
        of_queries = op_broadcast(RESHAPE(of_queries, a->batch, 1, block->queries),
                                  TYPE(I32, a->batch, a->group_size, block->queries));
        distance = op_sub(RESHAPE(of_queries, a->batch, 1, rows, 1), of_keys);
    }
    return op_and(visible, op_less_equal(distance, op_scalar_like(distance, (double)MIN(a->options.window, a->keys))));
}

static Block block_at(const Attention *a, int64_t first_query) {
    Block block = {.first_query = first_query, .queries = MIN(a->block_size, a->queries - first_query)};
    // A shared beginning can be within a query's window from anywhere earlier in the row.
    block.first_key = a->layout.ends ? 0 : MAX(0, first_query - a->options.window);
    block.keys = first_query + block.queries - block.first_key;
    block.q = block_rows(a, &block, a->q);
    block.k = op_slice(a->k, 2, block.first_key, block.keys);
    block.v = op_slice(a->v, 2, block.first_key, block.keys);

    Value visible = visible_keys(a, &block);
    Value scores = op_scale(op_matmul(block.q, block.k, TRANSPOSE_B | RESULT_F32), a->options.scale);
    block.scores = op_keep(visible, scores, -INFINITY);
    return block;
}

void define_attention(Value node, Value *results) {
    Attention a = attention_of(node);
    DType dtype = a.q->type.dtype;
    Value outputs[MAX_QUERY_BLOCKS] = {0}, log_sums[MAX_QUERY_BLOCKS] = {0};
    int count = 0;
    for (int64_t first = 0; first < a.queries; first += a.block_size, count++) {
        Block block = block_at(&a, first);
        Value largest = op_reduce_max(block.scores, 3);
        Value weights = op_exp(op_sub(block.scores, largest)), sum = op_sum(weights, 3);
        Value y = op_div(op_matmul(op_cast(weights, dtype), block.v, RESULT_F32), sum);
        outputs[count] = by_head(&a, &block, op_cast(y, dtype));
        log_sums[count] = by_head(&a, &block, op_add(largest, op_log(sum)));
    }
    results[0] = TRANSPOSE(op_concat(outputs, count, 2), 0, 2, 1, 3);
    results[1] = op_reshape(op_concat(log_sums, count, 2), node->results[1]->type);
}

static Value add_to_keys(const Attention *a, const Block *block, Value sum, Value part) {
    part = op_pad(part, 2, block->first_key, a->keys - block->first_key - block->keys, 0);
    return sum ? op_add(sum, part) : part;
}

void define_attention_gradient(Value node, Value *results) {
    Attention a = attention_of(node);
    DType dtype = a.q->type.dtype;
    Value y = node->inputs[3], dy = node->inputs[5];
    Value log_sums = RESHAPE(node->inputs[4], a.batch, a.groups, a.group_size, a.queries, 1);
    Value expected = by_group(&a, op_sum(op_mul(op_cast(y, F32), op_cast(dy, F32)), 3)); // of dp under p
    dy = by_group(&a, dy);
    Value dq[MAX_QUERY_BLOCKS] = {0}, dk = NULL, dv = NULL;
    int count = 0;
    for (int64_t first = 0; first < a.queries; first += a.block_size, count++) {
        Block block = block_at(&a, first);
        Value block_dy = block_rows(&a, &block, dy);
        Value p = op_exp(op_sub(block.scores, block_rows(&a, &block, log_sums)));
        Value dp = op_matmul(block_dy, block.v, TRANSPOSE_B | RESULT_F32);
        Value ds = op_cast(op_scale(op_mul(p, op_sub(dp, block_rows(&a, &block, expected))), a.options.scale), dtype);
        dq[count] = by_head(&a, &block, op_matmul(ds, block.k, 0));
        dk = add_to_keys(&a, &block, dk, op_matmul(ds, block.q, TRANSPOSE_A | RESULT_F32));
        dv = add_to_keys(&a, &block, dv, op_matmul(op_cast(p, dtype), block_dy, TRANSPOSE_A | RESULT_F32));
    }
    results[0] = TRANSPOSE(op_concat(dq, count, 2), 0, 2, 1, 3);
    results[1] = TRANSPOSE(op_cast(dk, dtype), 0, 2, 1, 3);
    results[2] = TRANSPOSE(op_cast(dv, dtype), 0, 2, 1, 3);
}

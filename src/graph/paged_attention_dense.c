// Attention on a pool of blocks with no loop: each sequence takes all its blocks at once, and masks what it must not
// see. T sequences with Q queries each, G groups of H / G heads of size D, and W blocks of B slots for each sequence.
#include <float.h>
#include <math.h>

#include "graph/ops.h"
#include "graph/paged_attention.h"

enum { GPU_PARTS = 4 };

typedef struct {
    PagedAttention in;
    int64_t tiles, queries, groups, group_size, head_dim; // T, Q, G, H / G, D
    int64_t block_refs, block, keys;                      // W, B, S = W * B
} Dense;

static Value visibility(const Dense *d) { // bool [T, 1, H / G * Q, S]
    Value offset = op_iota(d->in.q->graph, d->block);
    Value is_filled = op_less(offset, BLOCK_REF_MEMBER(d->in.block_refs, size));    // [T * W, B]
    Value key_position = op_add(offset, BLOCK_REF_MEMBER(d->in.block_refs, first)); // [T * W, B]
    Value query_position =
        op_broadcast(RESHAPE(d->in.positions, d->tiles, 1, d->queries), TYPE(I32, d->tiles, d->group_size, d->queries));
    Value distance = op_sub(RESHAPE(query_position, d->tiles, 1, d->group_size * d->queries, 1),
                            RESHAPE(key_position, d->tiles, 1, 1, d->keys));
    Value is_past = op_less_equal(op_scalar_like(distance, 0), distance);
    Value in_window = op_less_equal(distance, op_scalar_like(distance, (double)d->in.options.window));
    return op_and(RESHAPE(is_filled, d->tiles, 1, 1, d->keys), op_and(is_past, in_window));
}

// The softmax's numerators, over that axis.
static Value weights_of(const Dense *d, Value scores, int axis) {
    if (d->in.options.has_small_scores) return op_exp(scores);
    return op_exp(op_sub(scores, op_at_least(op_reduce_max(scores, axis), NO_SCORE)));
}

// In both of these q is [T, G, R, D], where R = H / G * Q. Keys and values are [T, G, S, D]; the result is q's in f32.
static Value attend_by_products(const Dense *d, Value q, Value keys, Value values) {
    Value scores = op_scale(op_matmul(q, keys, TRANSPOSE_B | RESULT_F32), d->in.options.scale);
    Value weights = weights_of(d, op_keep(visibility(d), scores, -INFINITY), 3); // [T, G, R, S]
    Value sum = op_at_least(op_sum(weights, 3), FLT_MIN);                        // 0 if a query sees no key
    return op_div(op_matmul(op_cast(weights, q->type.dtype), values, RESULT_F32), sum);
}

// On a GPU this is three kernels, which read the pool where it lies. A kernel ends with its sum and at most a unary op,
// so the mask and the scale go inside the sums, and a division is written as two products with a reciprocal root.
static Value attend_by_sums(const Dense *d, Value q, Value keys, Value values) {
    int64_t t = d->tiles, s = d->keys, g = d->groups, r = d->group_size * d->queries, size = d->head_dim;
    keys = RESHAPE(op_cast(TRANSPOSE(keys, 0, 2, 1, 3), F32), t, s, g, 1, size);
    values = RESHAPE(op_cast(TRANSPOSE(values, 0, 2, 1, 3), F32), t, s, g, 1, size);
    Value visible = RESHAPE(TRANSPOSE(visibility(d), 0, 3, 1, 2), t, s, 1, r, 1);
    Value terms = op_mul(op_scale(RESHAPE(op_cast(q, F32), t, 1, g, r, size), d->in.options.scale), keys);
    Value weights = weights_of(d, op_sum(op_keep(visible, terms, -INFINITY), 4), 1); // [T, S, G, R, 1]
    Value root = op_rsqrt(op_sum(op_offset(weights, FLT_MIN), 1));                   // [T, 1, G, R, 1]
    // So few sums would leave most of the card idle. Each is taken in parts, which the next kernel adds up.
    int64_t part_count = s % GPU_PARTS ? 1 : GPU_PARTS;
    Value parts = op_sum(RESHAPE(op_mul(weights, values), t, part_count, s / part_count, g * r, size), 2);
    op_barrier(&parts, 1); // or XLA makes it one sum again
    Value mixed = RESHAPE(op_reduce_unrolled(REDUCE_SUM, parts, 1), t, 1, g, r, size);
    return RESHAPE(op_mul(op_mul(mixed, root), root), t, g, r, size);
}

static Dense dense_of(Value node) {
    Dense d = {.in = paged_inputs(node)};
    const int64_t *q = d.in.q->type.dims, *pool = d.in.pool->type.dims;
    d.tiles = d.in.options.tiles;
    d.queries = q[0] / d.tiles;
    d.head_dim = q[2];
    d.groups = pool_channels(d.in.pool) / d.head_dim;
    d.group_size = q[1] / d.groups;
    d.block_refs = d.in.block_refs->type.dims[0] / d.tiles;
    d.block = pool[1];
    d.keys = d.block_refs * d.block;
    return d;
}

void define_paged_attention_densely(Value node, Value *results) {
    Dense d = dense_of(node);
    int64_t heads = d.groups * d.group_size;
    Value q = TRANSPOSE(RESHAPE(d.in.q, d.tiles, d.queries, heads, d.head_dim), 0, 2, 1, 3);
    q = RESHAPE(q, d.tiles, d.groups, d.group_size * d.queries, d.head_dim);
    Type by_group = TYPE(q->type.dtype, d.tiles, d.groups, d.keys, d.head_dim);
    Value keys = gather_heads(d.in.pool, d.in.block_refs, POOL_KEYS, by_group);
    Value values = gather_heads(d.in.pool, d.in.block_refs, POOL_VALUES, by_group);
    Value y = node->graph->is_for_gpu ? attend_by_sums(&d, q, keys, values) : attend_by_products(&d, q, keys, values);
    y = RESHAPE(op_cast(y, node->type.dtype), d.tiles, heads, d.queries, d.head_dim);
    results[0] = op_reshape(TRANSPOSE(y, 0, 2, 1, 3), node->type);
}

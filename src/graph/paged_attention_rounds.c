// Attention on a pool of blocks, as a loop that visits a few blocks each round and
// keeps a running softmax. The loop ends with the list, so the time follows the cache in use and not its size.
#include <math.h>

#include "graph/ops.h"
#include "graph/paged_attention.h"

enum { MIN_BLOCK_REFS_AT_ONCE = 8 };

// A round's blocks are cut into items, each meeting one tile of queries. With one tile, they all make one item.
typedef struct {
    PagedAttention in;
    int64_t tiles, tile_size, groups, group_size, head_dim, block; // T, Q, G, H / G, D, B
    int64_t block_refs, items, keys, rows;                         // W, I, S = W * B / I, R = H / G * Q
    Value q;                                                       // [T, G * R * D]
} Paging;

typedef struct {
    Value largest, sum, mixed; // f32 [T, G * R], [T, G * R] and [T, G * R, D]
} Softmax;

static Value of_items(Value by_tile, Value tile_of_item) {
    return by_tile->type.dims[0] == 1 ? by_tile : op_gather_rows(by_tile, tile_of_item);
}

static Value by_key(const Paging *p, Value x) { // [W, 1 or B] -> [I, 1, 1, S]
    return RESHAPE(op_broadcast(x, TYPE(I32, p->block_refs, p->block)), p->items, 1, 1, p->keys);
}

static Value by_query(const Paging *p, Value x, Value tile_of_item) { // [N] -> [I, 1, R, 1]
    Value rows = RESHAPE(of_items(RESHAPE(x, p->tiles, p->tile_size), tile_of_item), p->items, 1, p->tile_size);
    return RESHAPE(op_broadcast(rows, TYPE(I32, p->items, p->group_size, p->tile_size)), p->items, 1, p->rows, 1);
}

static Value visibility(const Paging *p, Value block_refs, Value at, Value tile_of_item) { // [I, 1, R, S]
    Value offset = op_iota(at->graph, p->block),
          index = RESHAPE(op_add(op_iota(at->graph, p->block_refs), at), p->block_refs, 1);
    Value size = op_keep(op_less(index, p->in.block_ref_count), BLOCK_REF_MEMBER(block_refs, size), 0);
    Value reader = op_keep(op_less(offset, size), BLOCK_REF_MEMBER(block_refs, sequence), -1); // [W, B]
    Value distance = op_sub(by_query(p, p->in.positions, tile_of_item),
                            by_key(p, op_add(BLOCK_REF_MEMBER(block_refs, first), offset)));
    return op_and(op_equal(by_key(p, reader), by_query(p, p->in.sequences, tile_of_item)),
                  op_and(op_less_equal(op_scalar_like(distance, 0), distance),
                         op_less_equal(distance, op_scalar_like(distance, (double)p->in.options.window))));
}

static Softmax gather_blocks(const Paging *p, Value at, Softmax before) {
    Graph *graph = at->graph;
    int64_t heads = p->groups * p->rows;
    Value block_refs = op_slice_at(p->in.block_refs, 0, at, p->block_refs);
    Value tile =
        p->tiles == 1 ? op_constant(graph, TYPE(I32, 1), 0) : RESHAPE(BLOCK_REF_MEMBER(block_refs, sequence), p->items);
    Value q = RESHAPE(of_items(p->q, tile), p->items, p->groups, p->rows, p->head_dim);
    Type by_group = TYPE(q->type.dtype, p->items, p->groups, p->keys, p->head_dim);
    Value scores = op_matmul(q, gather_heads(p->in.pool, block_refs, POOL_KEYS, by_group),
                             TRANSPOSE_B | RESULT_F32); // [I, G, R, S]
    scores = op_keep(visibility(p, block_refs, at, tile), op_scale(scores, p->in.options.scale), -INFINITY);

    Value belongs = op_equal(RESHAPE(op_iota(graph, p->tiles), p->tiles, 1), tile); // [T, I]
    Value tops =
        op_keep(RESHAPE(belongs, p->tiles, p->items, 1), RESHAPE(op_reduce_max(scores, 3), p->items, heads), -INFINITY);
    Softmax after = {.largest = op_max(before.largest, RESHAPE(op_reduce_max(tops, 1), p->tiles, heads))};
    Value weights = op_exp(op_sub(scores, RESHAPE(of_items(after.largest, tile), p->items, p->groups, p->rows, 1)));
    Value sum = RESHAPE(op_sum(weights, 3), p->items, heads);
    Value mixed = op_matmul(op_cast(weights, q->type.dtype),
                            gather_heads(p->in.pool, block_refs, POOL_VALUES, by_group), RESULT_F32);
    if (p->tiles > 1) { // a product adds each item to its tile, where a scatter would be slow
        sum = op_matmul(op_cast(belongs, F32), sum, 0);
        mixed = op_matmul(op_cast(belongs, F32), RESHAPE(mixed, p->items, heads * p->head_dim), 0);
    }
    Value fade = op_exp(op_sub(before.largest, after.largest));
    after.sum = op_add(op_mul(before.sum, fade), sum);
    after.mixed =
        op_add(op_mul(before.mixed, RESHAPE(fade, p->tiles, heads, 1)), op_reshape(mixed, before.mixed->type));
    return after;
}

static Paging paging_of(Value node) {
    Paging p = {.in = paged_inputs(node)};
    const int64_t *q = p.in.q->type.dims, listed = p.in.block_refs->type.dims[0];
    p.tiles = p.in.options.tiles;
    p.tile_size = q[0] / p.tiles;
    p.head_dim = q[2];
    p.block = p.in.pool->type.dims[1];
    p.groups = pool_channels(p.in.pool) / p.head_dim;
    p.group_size = q[1] / p.groups;
    p.rows = p.group_size * p.tile_size;
    p.block_refs = MAX(MIN_BLOCK_REFS_AT_ONCE, 2 * p.tiles);
    p.items = p.tiles == 1 ? 1 : p.block_refs;
    p.keys = p.block_refs * p.block / p.items;
    p.in.block_refs = op_pad(p.in.block_refs, 0, 0, round_up(listed, p.block_refs) - listed, 0);
    p.q = RESHAPE(TRANSPOSE(RESHAPE(p.in.q, p.tiles, p.tile_size, q[1], q[2]), 0, 2, 1, 3), p.tiles,
                  p.tile_size * q[1] * q[2]);
    return p;
}

void define_paged_attention_by_rounds(Value node, Value *results) {
    Graph *graph = node->graph;
    Paging p = paging_of(node);
    Type by_head = TYPE(F32, p.tiles, p.groups * p.rows);
    enum { MORE, AT, LARGEST, SUM, MIXED };
    Value state[] = {op_constant(graph, SCALAR(BOOL), 1), op_constant(graph, SCALAR(I32), 0),
                     op_constant(graph, by_head, NO_SCORE), op_constant(graph, by_head, 0),
                     op_constant(graph, TYPE(F32, p.tiles, by_head.dims[1], p.head_dim), 0)};
    Region *loop = while_begin(state, COUNT_OF(state));
    loop->rounds = (int)divide_up(p.in.options.usual_block_refs, p.block_refs);
    Softmax softmax = gather_blocks(&p, state[AT], (Softmax){state[LARGEST], state[SUM], state[MIXED]});
    state[LARGEST] = softmax.largest;
    state[SUM] = softmax.sum;
    state[MIXED] = softmax.mixed;
    state[AT] = op_offset(state[AT], (double)p.block_refs);
    state[MORE] = op_less(state[AT], p.in.block_ref_count);
    region_end(loop, state);
    // A query that saw any key has a sum of at least 1.
    Value y = op_div(state[MIXED], RESHAPE(op_at_least(state[SUM], 0.5), p.tiles, by_head.dims[1], 1));
    y = RESHAPE(op_cast(y, node->type.dtype), p.tiles, node->type.dims[1], p.tile_size, p.head_dim);
    results[0] = op_reshape(TRANSPOSE(y, 0, 2, 1, 3), node->type);
}

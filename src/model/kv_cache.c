// Sizes the KV cache's pools, and adds to a graph the ops that write and attend to them.
#include "model/kv_cache.h"

#include <stdlib.h>

#include "graph/byte_rows.h"
#include "graph/ops.h"

enum { SPARE_BLOCKS = 1 }; // after the others: see update_slots

LayerKind layer_kind(const Config *config, int64_t layer) {
    bool is_short = config_layer(config, layer).window < MIN(config->long_window, config->context);
    return is_short ? LAYERS_SHORT : LAYERS_LONG;
}

int64_t window_of_kind(const Config *config, LayerKind kind) {
    int64_t window = 0;
    for (int64_t layer = 0; layer < config->layers; layer++) {
        bool counts = kind == LAYERS_LONG || layer_kind(config, layer) == kind;
        if (counts) window = MAX(window, config_layer(config, layer).window);
    }
    return MIN(window, config->context);
}

static Type pool_type(const Model *model, int64_t blocks) {
    int64_t channels = model->config.kv_heads * model->config.head_dim;
    int64_t width = is_float(model->cache_dtype) ? channels : byte_row_words(channels);
    return TYPE(model->cache_dtype, 2 * blocks, CACHE_BLOCK, width);
}

static Value as_cached(Value rows, Value pool) {
    return is_float(pool->type.dtype) ? op_cast(rows, pool->type.dtype) : op_round_to_bytes(op_cast(rows, F32));
}

int64_t cache_block_bytes(const Model *model, LayerKind kind) {
    int64_t layers = 0;
    for (int64_t layer = 0; layer < model->config.layers; layer++)
        if (layer_kind(&model->config, layer) == kind) layers++;
    return layers * (int64_t)type_bytes(pool_type(model, 1));
}

KvCache kv_cache_new(const Model *model, const int64_t blocks[LAYER_KINDS]) {
    KvCache cache = {.count = (int)model->config.layers};
    cache.pools = NEW(Variable *, cache.count);
    for (int i = 0; i < cache.count; i++) {
        int64_t count = blocks[layer_kind(&model->config, i)] + SPARE_BLOCKS;
        cache.pools[i] = variable_new(model->device, pool_type(model, count));
        cache.pools[i]->is_sparse = true;
    }
    return cache;
}

void kv_cache_free(KvCache *cache) {
    for (int i = 0; i < cache->count; i++) variable_free(cache->pools[i]);
    free(cache->pools);
}

Value *cache_pools_read(const KvCache *cache, Graph *graph) {
    Value *pools = ARENA_NEW(&graph->arena, Value, cache->count);
    for (int i = 0; i < cache->count; i++) pools[i] = graph_read(graph, cache->pools[i]);
    return pools;
}

void cache_pools_assign(const KvCache *cache, const Value *pools) {
    for (int i = 0; i < cache->count; i++) graph_assign(cache->pools[i], pools[i]);
}

// A scatter is slow on a TPU, and one of a single row makes XLA copy the pool. So a few tokens are written one by one.
// An update always lands somewhere, so a token that goes nowhere goes to the spare block, which nothing reads.
static Value update_slots(Value pool, Value slots, Value k, Value v) {
    int64_t spare_block = pool->type.dims[0] / 2 - 1;
    int64_t width = pool->type.dims[2]; // G * D
    Value has_slot = op_less_equal(op_scalar_like(slots, 0), slots);
    slots = op_keep(has_slot, slots, cache_slot(spare_block, 0));
    Value key_blocks = op_shift_right(slots, op_scalar_like(slots, CACHE_BLOCK_BITS)); // [N], along the pool's axis 0
    Value offsets = op_and(slots, op_scalar_like(slots, CACHE_BLOCK - 1));             // [N]
    Value rows = as_cached(op_concat((Value[]){k, v}, 2, 1), pool);                    // [N, 2 * G * D]
    for (int64_t token = 0; token < rows->type.dims[0]; token++) {
        Value key_and_value = RESHAPE(op_slice(rows, 0, token, 1), 2, 1, width);
        Value offset = op_element(offsets, token);
        pool = op_set_slot(pool, op_element(key_blocks, token), offset, key_and_value);
    }
    op_barrier(&pool, 1); // or XLA repeats the update in each kernel that reads the pool
    return pool;
}

static Value scatter_slots(Value pool, Value slots, Value k, Value v) {
    const int64_t *dims = pool->type.dims;
    Value table = RESHAPE(pool, dims[0] * dims[1], dims[2]); // a row for each slot
    Value value_slots = op_offset(slots, CACHE_BLOCK);
    k = as_cached(k, pool);
    v = as_cached(v, pool);
    table = op_set_rows(table, slots, k);
    table = op_set_rows(table, value_slots, v);
    return op_reshape(table, pool->type);
}

// After a QK norm, queries and keys have the length gain * sqrt(D), which bounds their product.
static bool has_small_scores(const Config *config, LayerConfig layer_config) {
    double max_score = config->qk_gain * config->qk_gain * (double)config->head_dim * layer_config.scale;
    return config->qk_gain > 0 && max_score <= LARGEST_SAFE_SCORE;
}

Value cache_attend(const CacheView *view, const Model *model, int64_t layer, Value positions, Value q, Value k,
                   Value v) {
    const Config *config = &model->config;
    LayerConfig layer_config = config_layer(config, layer);
    LayerKind kind = layer_kind(config, layer);

    Value *pool = &view->pools[layer];
    Value slots = view->kinds[kind].slots;
    bool are_few = model->device->prefers_few_ops && slots->type.dims[0] <= FEW_ROWS;
    *pool = are_few ? update_slots(*pool, slots, k, v) : scatter_slots(*pool, slots, k, v);

    bool rounds_activations = model->options.weight_bits == 8 || model->options.weight_bits == 4; // to bytes, already
    PagedOptions options = {
        .window = layer_config.window,
        .scale = layer_config.scale,
        .tiles = view->tiles,
        .usual_block_refs = view->kinds[kind].usual_block_refs,
        .has_small_scores = has_small_scores(config, layer_config),
        .is_dense = view->is_dense,
        .may_round = rounds_activations && model->cache_dtype != F32,
    };
    PagedAttention attention = {
        .q = q,
        .pool = *pool,
        .sequences = view->sequences,
        .positions = positions,
        .block_refs = view->kinds[kind].block_refs,
        .block_ref_count = view->kinds[kind].block_ref_count,
        .options = options,
    };
    return op_paged_attention(&attention);
}

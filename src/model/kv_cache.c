#include "model/kv_cache.h"

#include <math.h>
#include <stdlib.h>

#include "graph/ops.h"

LayerKind layer_kind(const Config *config, int64_t layer) {
    return config_window(config, layer) < MIN(config->long_window, config->context) ? LAYERS_SHORT : LAYERS_LONG;
}

int64_t window_of_kind(const Config *config, LayerKind kind) {
    int64_t window = 0;
    for (int64_t layer = 0; layer < config->layers; layer++)
        if (layer_kind(config, layer) == kind) window = MAX(window, config_window(config, layer));
    return MIN(window, config->context);
}

static Type pool_type(const Model *model, int64_t blocks) {
    return TYPE(model->cache_dtype, blocks, CACHE_BLOCK, model->config.kv_heads * model->config.head_dim);
}

int64_t cache_block_bytes(const Model *model, LayerKind kind) {
    int64_t layers = 0;
    for (int64_t layer = 0; layer < model->config.layers; layer++) layers += layer_kind(&model->config, layer) == kind;
    return 2 * layers * (int64_t)type_bytes(pool_type(model, 1));
}

KvCache kv_cache_new(const Model *model, const int64_t blocks[LAYER_KINDS]) {
    KvCache cache = {.count = 2 * (int)model->config.layers};
    cache.pools = NEW(Variable *, cache.count);
    for (int i = 0; i < cache.count; i++) {
        cache.pools[i] = variable_new(model->device, pool_type(model, blocks[layer_kind(&model->config, i / 2)]));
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

static Value write_tokens(Value *pool, Value slots, Value rows) {
    const int64_t *dims = (*pool)->type.dims;
    return *pool = op_reshape(
               op_set_rows(RESHAPE(*pool, dims[0] * dims[1], dims[2]), slots, op_cast(rows, (*pool)->type.dtype)),
               (*pool)->type);
}

Value cache_attend(const CacheView *view, const Config *config, int64_t layer, Value positions, Value q, Value k,
                   Value v) {
    LayerKind kind = layer_kind(config, layer);
    Value keys = write_tokens(&view->pools[2 * layer], view->kinds[kind].slots, k);
    Value values = write_tokens(&view->pools[2 * layer + 1], view->kinds[kind].slots, v);
    PagedOptions options = {config_window(config, layer), 1 / sqrtf((float)config->head_dim), view->tiles,
                            view->kinds[kind].usual_visits};
    return op_paged_attention(&(PagedAttention){q, keys, values, view->sequences, positions, view->kinds[kind].visits,
                                                view->kinds[kind].visit_count, options});
}

// The keys and values of many sequences, in fixed pools of blocks. Which block holds what is the engine's business.
#pragma once

#include "graph/layers.h"
#include "model/model.h"

enum { CACHE_BLOCK_BITS = 5, CACHE_BLOCK = 1 << CACHE_BLOCK_BITS }; // tokens
enum { FEW_ROWS = 4 }; // up to which a device that prefers few ops decodes densely

// The layers of one kind number their blocks alike. Those with a short window need fewer.
typedef enum { LAYERS_LONG, LAYERS_SHORT, LAYER_KINDS } LayerKind;
LayerKind layer_kind(const Config *config, int64_t layer);
int64_t window_of_kind(const Config *config, LayerKind kind);
int64_t cache_block_bytes(const Model *model, LayerKind kind); // over all layers of that kind; 0 if there are none

typedef struct {
    Variable **pools; // one for each layer, laid out as PagedAttention says
    int count;
} KvCache;
KvCache kv_cache_new(const Model *model, const int64_t blocks[LAYER_KINDS]);
void kv_cache_free(KvCache *cache);

// The row of a pool that gets a token's keys. Its values go CACHE_BLOCK rows on, which for NO_SLOT is outside too.
static inline int32_t cache_slot(int64_t block, int64_t offset) { return (int32_t)(2 * block * CACHE_BLOCK + offset); }
enum { NO_SLOT = -2 * CACHE_BLOCK };

// The cache as one pass of N tokens sees it. layers.h explains sequences, tiles and visits.
typedef struct {
    Value *pools; // their latest values, which the pass replaces
    Value sequences;
    int64_t tiles;
    bool is_dense;
    struct {
        Value slots; // i32 [N]: where each token's keys and values go, from cache_slot; or NO_SLOT
        Value block_refs, block_ref_count;
        int64_t usual_block_refs;
    } kinds[LAYER_KINDS];
} CacheView;

Value *cache_pools_read(const KvCache *cache, Graph *graph); // the array lives as long as the graph
void cache_pools_assign(const KvCache *cache, const Value *pools);

// Writes k and v, then attends. q is [N, H, D]; k and v are [N, G * D].
Value cache_attend(const CacheView *view, const Model *model, int64_t layer, Value positions, Value q, Value k,
                   Value v);

// The KV cache: the keys and values of the tokens that many sequences have so far, so that each is computed only once.
//
// It is paged, as in vLLM. Each layer has a fixed pool of blocks, and a block holds CACHE_BLOCK tokens. This file
// writes and reads the pools inside a graph. Which block holds which tokens is decided by engine/prefix_cache.h.
#pragma once

#include "graph/layers.h"
#include "model/model.h"

enum { CACHE_BLOCK_BITS = 5, CACHE_BLOCK = 1 << CACHE_BLOCK_BITS }; // tokens
// Up to this many sequences, a device that prefers few ops decodes with dense attention, and not with a loop over
// blocks.
enum { FEW_ROWS = 4 };

// Layers with a short window forget old tokens, so they need fewer blocks. All layers of a kind number their blocks
// alike.
typedef enum { LAYERS_LONG, LAYERS_SHORT, LAYER_KINDS } LayerKind;
LayerKind layer_kind(const Config *config, int64_t layer);
// The widest of that kind. The long one is the widest of all, even in a model that has only short layers.
int64_t window_of_kind(const Config *config, LayerKind kind);
int64_t cache_block_bytes(const Model *model, LayerKind kind); // over all layers of that kind; 0 if there are none

typedef struct {
    Variable **pools; // for each layer, [2 * blocks, CACHE_BLOCK, G * D]: a block's keys, then its values
    int count;
} KvCache;
KvCache kv_cache_new(const Model *model, const int64_t blocks[LAYER_KINDS]);
void kv_cache_free(KvCache *cache);

// A slot is the row of a pool that gets a token's keys. Its values go CACHE_BLOCK rows further on.
static inline int32_t cache_slot(int64_t block, int64_t offset) { return (int32_t)(2 * block * CACHE_BLOCK + offset); }
enum { NO_SLOT = -2 * CACHE_BLOCK }; // for padding: both of its rows lie outside the pool

// The cache as one pass of N tokens sees it. PagedAttention in graph/layers.h explains sequences, tiles and block refs.
typedef struct {
    Value *pools; // their latest values, which the pass replaces
    Value sequences;
    int64_t tiles;
    bool is_dense;
    struct {
        Value slots; // i32 [N]: where each token's keys and values go
        Value block_refs, block_ref_count;
        int64_t usual_block_refs;
    } kinds[LAYER_KINDS];
} CacheView;

// A program reads the pools at its start, and assigns them at its end.
Value *cache_pools_read(const KvCache *cache, Graph *graph); // the array lives as long as the graph
void cache_pools_assign(const KvCache *cache, const Value *pools);

// Writes k and v to the layer's pool, then attends to it. q is [N, H, D]; k and v are [N, G * D].
Value cache_attend(const CacheView *view, const Model *model, int64_t layer, Value positions, Value q, Value k,
                   Value v);
